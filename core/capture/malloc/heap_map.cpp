#include "capture/malloc/heap_map.h"

#include <algorithm>
#include <utility>

#include "capture/malloc/mimalloc.h"
#include "capture/malloc/pymalloc.h"
#include "capture/target/ranges.h"

namespace unpin::malloc {
namespace {

constexpr uint64_t kLargestSpan = uint64_t{512} << 30U;
constexpr uint64_t kMostOther = uint64_t{2} << 30U;

}  // namespace

HeapMap::HeapMap(Memory& memory, uint64_t pool_size, std::vector<AddressRange> ignored,
                 Progress& progress)
    : memory_(memory),
      pool_size_(pool_size),
      progress_(progress),
      glibc_(memory),
      ignored_(std::move(ignored)),
      libraries_(find_libraries(memory)) {
  std::ranges::sort(ignored_, {}, &AddressRange::start);
  // The heap of a process with torch has half a million before the program has done anything.
  reserve_in_huge_pages(chunks_, size_t{1} << 20U);
  std::vector<AddressRange> spans;
  for (AddressRange span : anonymous_spans(memory)) {
    if (const LoadedLibrary* library = library_at(span.start))
      span.start = std::min(span.end, memory.architecture().round_up_to_page(library->range.end));
    if (span.size() > kLargestSpan) {
      is_complete_ = false;
    } else if (span.size() != 0) {
      spans.push_back(span);
    }
  }
  OtherAllocators others = read_other_allocators(memory, libraries_, spans, ignored_, progress);
  classify_around(spans, others);
  has_adjacent_chunks_ = !others.blocks.empty();
  unread_allocators_ = std::move(others.unread);
  // Even a bare interpreter has hundreds of blocks from malloc.
  constexpr size_t kFewestChunks = 64;
  if (others.has_malloc || chunks_.size() - others.blocks.size() >= kFewestChunks) return;
  for (std::string& name : unknown_mallocs(memory, libraries_)) {
    if (std::ranges::find(unread_allocators_, name) == unread_allocators_.end())
      unread_allocators_.push_back(std::move(name));
  }
}

void HeapMap::classify_around(std::span<const AddressRange> spans, const OtherAllocators& others) {
  auto heap = others.heaps.begin();
  auto block = others.blocks.begin();
  for (const AddressRange& span : spans) {
    Address next = span.start;
    for (; heap != others.heaps.end() && heap->range.start < span.end; ++heap) {
      classify({next, heap->range.start});
      next = heaps_.emplace_back(*heap).range.end;
      for (; block != others.blocks.end() && block->start < next; ++block) {
        chunks_.push_back(*block);
        index_chunk(static_cast<uint32_t>(chunks_.size() - 1), 0);
      }
    }
    classify({next, span.end});
  }
}

const LoadedLibrary* HeapMap::library_at(Address address) const {
  return holding(libraries_, address);
}

// This steps by granules, because a pool of pymalloc can be smaller than a page.
void HeapMap::classify(AddressRange span) {
  span = {round_up(span.start, kGranule), granule_of(span.end)};
  if (span.end <= span.start) return;
  // Reading on through a reservation would fill it with pages. A thread's stack is smaller.
  constexpr uint64_t kMostZerosUnasked = uint64_t{16} << 20U;
  const bool is_blind = span.size() > kMostZerosUnasked && memory_.is_blind_to_pages();
  uint64_t zeros = 0;
  Address next = span.start;
  for (const AddressRange& touched : memory_.touched_pages(span)) {
    for (next = std::max(next, touched.start); next < touched.end;) {
      if (is_blind) {
        const std::string_view bytes = memory_.view(next, kGranule).text();
        zeros = bytes.find_first_not_of('\0') == std::string_view::npos ? zeros + kGranule : 0;
      }
      if (zeros > kMostZerosUnasked) {
        is_complete_ = false;
        return;
      }
      if (raw(next) % kLongestIndexed == 0) progress_.at("mapping native memory");
      next = round_up(classify_at(next, span), kGranule);
    }
  }
}

Address HeapMap::classify_at(Address start, AddressRange span) {
  const auto after = std::ranges::upper_bound(ignored_, start, {}, &AddressRange::start);
  if (after != ignored_.begin() && start + kGranule <= std::prev(after)->end)
    return granule_of(std::prev(after)->end);
  if (other_bytes_ > kMostOther) {
    is_complete_ = false;
    return span.end;
  }
  Address end = add_pymalloc_pool(start);
  if (end == start) end = add_mimalloc_segment(start);
  if (end == start) end = add_glibc_chunks(start, span.end);
  return end == start ? add_other({start, start + kGranule}) : end;
}

Address HeapMap::add_pymalloc_pool(Address start) {
  std::optional<Pool> pool = pymalloc_pool_at(memory_, start, pool_size_);
  if (!pool) return start;
  if (pool->blocks != 0) add_pool(std::move(*pool), {start, start + pool_size_});
  return add_python_arena({start, start + pool_size_});
}

Address HeapMap::add_mimalloc_segment(Address start) {
  MimallocSegment segment = mimalloc_segment_at(memory_, start);
  for (MimallocPage& page : segment.pages) {
    const auto blocks = static_cast<uint32_t>(page.is_free.size());
    const Address end = page.first + std::min(uint64_t{blocks} * page.block_size, kLongestIndexed);
    const auto in_use = static_cast<uint32_t>(std::ranges::count(page.is_free, false));
    add_pool({page.first, page.block_size, blocks, std::move(page.is_free), in_use},
             {page.first, end});
  }
  return segment.size == 0 ? start : add_python_arena({start, start + segment.size});
}

Address HeapMap::add_glibc_chunks(Address start, Address limit) {
  const auto known = static_cast<uint32_t>(chunks_.size());
  const glibc::HeapReader::Extent extent = glibc_.read(start, limit, chunks_);
  for (uint32_t index = known; index < chunks_.size(); ++index) index_chunk(index, platform::kWord);
  if (extent.end != start) heaps_.push_back({{start, extent.end}});
  if (extent.top != Address::Null) glibc_heaps_.push_back(extent);
  // What follows the break in a heap has no known chunks, so it is left to be searched whole.
  if (extent.broken_page.size() != 0) add_other(extent.broken_page);
  return extent.end;
}

Address HeapMap::add_other(AddressRange range) {
  if (other_.empty() || other_.back().end != range.start) other_.push_back(range);
  other_bytes_ += range.size();
  return other_.back().end = range.end;
}

Address HeapMap::add_python_arena(AddressRange range) {
  if (python_arenas_.empty() || python_arenas_.back().end != range.start)
    python_arenas_.push_back(range);
  return python_arenas_.back().end = range.end;
}

void HeapMap::add_pool(Pool pool, AddressRange range) {
  Granule* record = &granule_records_.emplace_back(static_cast<uint32_t>(pools_.size()), true);
  pools_.push_back(std::move(pool));
  for (Address each = granule_of(range.start); each < range.end; each = each + kGranule)
    granules_.set(each, record);
}

void HeapMap::index_chunk(uint32_t index, uint8_t shared_tail) {
  const Block block = chunks_[index];
  const Address end = block.start + std::min(block.size, kLongestIndexed);
  for (Address each = granule_of(block.start); each < end; each = each + kGranule) {
    Granule* record = granules_.find(each);
    if (record == nullptr) {
      record = &granule_records_.emplace_back(each > block.start ? index + 1 : index, false,
                                              shared_tail);
      granules_.set(each, record);
    }
    if (each > block.start) continue;
    if (raw(block.start) % GranuleBits::kGrain == 0) {
      record->starts.add(block.start);
      continue;
    }
    if (!std::exchange(record->has_odd_starts, true))
      odd_starts_.set(each, &odd_start_records_.emplace_back());
    odd_starts_.find(each)->add(block.start);
  }
}

uint32_t HeapMap::odd_starts_up_to(Address address) const {
  const GranuleBits& starts = *odd_starts_.find(address);
  const bool is_in_second_half = raw(address) % GranuleBits::kGrain >= platform::kWord;
  return starts.rank(address) + uint32_t{is_in_second_half && starts.has(address)};
}

// The word is the vector's third, or the second of one that is full.
bool HeapMap::ends_a_vector(Address pointer, Block elements) const {
  const Address end = elements.start + elements.size;
  const auto is_vector = [&](Address vector) {
    const Address last = memory_.pointer(vector + platform::kWord);
    return memory_.pointer(vector) == elements.start && elements.start <= last && last <= end &&
           memory_.pointer(vector + 2 * platform::kWord) == end;
  };
  return memory_.pointer(pointer) == end &&
         (is_vector(pointer - 2 * platform::kWord) || is_vector(pointer - platform::kWord));
}

std::optional<Block> HeapMap::pooled_at(Address address) const {
  const Granule* granule = granules_.find(address);
  if (granule == nullptr || !granule->is_pool) return std::nullopt;
  const Pool& pool = pools_[granule->index];
  const uint64_t index = (raw(address) - raw(pool.first)) / pool.block_size;
  if (index >= pool.blocks || pool.is_known_free(index)) return std::nullopt;
  if (pool.free_blocks.empty() && is_on_pymalloc_free_list(memory_, pool, pool[index].start))
    return std::nullopt;
  return pool[index];
}

}  // namespace unpin::malloc
