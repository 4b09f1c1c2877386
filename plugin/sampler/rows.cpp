#include "rows.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "next.h"

namespace unpin::sampler {

constinit Filter row_filter;

namespace {

/// As wide as a word, so that two never add up to an address.
struct alignas(8) RowBucket {
  uint32_t reserved;
  Link first;
};

constinit std::array<RowBucket, 1U << kBucketBits> row_buckets{};
constinit RowBucket free_rows{};

bool map_slab(Hidden& slab) {
  void* pages =
      kernel_mmap(nullptr, kSlabSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return false;
  // This also keeps the kernel from joining it to the program's mappings.
  ::madvise(pages, kSlabSize, MADV_NOHUGEPAGE);
  publish(slab, Hidden(address_of(pages)));
  return true;
}

void add_part(Index whole, uintptr_t start, uintptr_t end) {
  const Index part = take_row();
  if (part == 0) return;
  const Row& from = row_at(whole);
  Row& to = row_at(part);
  to.size = Hidden(end - start);
  to.kind = from.kind;
  to.outermost_native = from.outermost_native;
  to.python_depth = from.python_depth;
  std::copy_n(python_stack_at(whole).begin(), from.python_depth, python_stack_at(part).begin());
  enter_row(part, start);
}

}  // namespace

void Filter::set_bits(uint64_t bucket, uint16_t bits) {
  std::atomic<uint64_t>& word = is_empty_[bucket / 64];
  const uint64_t own = uint64_t{1} << bucket % 64, all = word.load(std::memory_order_relaxed);
  missing_[bucket].store(~bits, std::memory_order_release);
  word.store(bits == 0 ? all | own : all & ~own, std::memory_order_release);
}

void Filter::clear() {
  for (auto& bits : missing_) bits.store(UINT16_MAX, std::memory_order_relaxed);
  for (auto& word : is_empty_) word.store(UINT64_MAX, std::memory_order_relaxed);
}

DelayedFree::DelayedFree(uintptr_t block)
    : bucket_(bucket_of(block)), before_(row_filter.bits(bucket_)) {
  row_filter.set_bits(bucket_, before_ | Filter::bit_of(block));
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

PythonStack& python_stack_at(Index index) {
  const Hidden slab = table.header.slabs[(index - 1) / kStacksInSlab];
  return static_cast<PythonStack*>(pointer_to(slab.value()))[(index - 1) % kStacksInSlab];
}

Index take_row() {
  if (const Index index = free_rows.first.index()) {
    publish(free_rows.first, row_at(index).next);
    return index;
  }
  Header& header = table.header;
  const uint64_t slab = header.rows_used / kStacksInSlab;
  if (slab == header.slabs.size() || (!header.slabs[slab] && !map_slab(header.slabs[slab]))) {
    header.lacks_rows = 1;
    return 0;
  }
  publish(header.rows_used, header.rows_used + 1);
  return header.rows_used;
}

void enter_row(Index index, uintptr_t start) {
  const uint64_t bucket = bucket_of(start);
  Row& row = row_at(index);
  publish(row.next, row_buckets[bucket].first);
  publish(row_buckets[bucket].first, Link(index));
  row_filter.set_bits(bucket, row_filter.bits(bucket) | Filter::bit_of(start));
  publish(row.start, Hidden(start));
}

Index find_row(uintptr_t start, Kind kind) {
  Index index = row_buckets[bucket_of(start)].first.index();
  while (index != 0 && (row_at(index).start != Hidden(start) || row_at(index).kind != kind))
    index = row_at(index).next.index();
  return index;
}

void remove_row(Index index) {
  Row& row = row_at(index);
  const uint64_t bucket = bucket_of(row.start.value());
  publish(row.start, Hidden());
  uint16_t bits = 0;
  for (Link* link = &row_buckets[bucket].first; link->index() != 0;) {
    if (link->index() == index) {
      publish(*link, row.next);
    } else {
      Row& other = row_at(link->index());
      bits |= Filter::bit_of(other.start.value());
      link = &other.next;
    }
  }
  row_filter.set_bits(bucket, bits);
  publish(row.next, free_rows.first);
  publish(free_rows.first, Link(index));
}

bool remove_mapped_range(uintptr_t start, uint64_t size) {
  const auto whole_pages = [](uint64_t bytes) {
    const uint64_t page = ::getpagesize();
    return (bytes + page - 1) & ~(page - 1);
  };
  const uintptr_t end = start + whole_pages(size);
  const Index same = find_row(start, Kind::Mapping);
  if (same != 0 && start + whole_pages(row_at(same).size.value()) == end) {
    remove_row(same);
    return true;
  }
  bool has_found = false;
  for (Index index = 1; index <= table.header.rows_used; ++index) {
    const Row& row = row_at(index);
    const uintptr_t first = row.start.value(), last = first + row.size.value();
    if (!row.start || row.kind != Kind::Mapping || last <= start || end <= first) continue;
    if (first < start) add_part(index, first, start);
    if (end < last) add_part(index, end, last);
    remove_row(index);
    has_found = true;
  }
  return has_found;
}

}  // namespace unpin::sampler
