#include "capture/malloc/heap_map.h"

#include <algorithm>

#include "capture/python/mimalloc.h"
#include "capture/target/glibc_chunk.h"
#include "capture/target/loaded_image.h"
#include "capture/target/ranges.h"

namespace unpin::ledger {
namespace {

using glibc::kChunkFlags, glibc::kChunkHeader, glibc::kPreviousInUse, glibc::kSmallestChunk;
using platform::kPageSize;
using platform::kWord;

constexpr uint64_t kArenaHeapAlignment = uint64_t{64} << 20U, kArenaSize = 2200;
constexpr uint64_t kThreadCacheSize = 648, kThreadCacheLists = 64, kLargestCached = 1032;

// CPython's obmalloc.
constexpr uint64_t kPoolHeader = 48, kSizeClasses = 32;

constexpr uint64_t kLargestSpan = uint64_t{512} << 30U;
constexpr uint64_t kMostOther = uint64_t{2} << 30U;

/// Anonymous writable memory. One heap can be several mappings, as after madvise.
std::vector<AddressRange> anonymous_spans(const Memory& memory) {
  std::vector<AddressRange> spans;
  for (const Mapping& mapping : memory.mappings()) {
    if (!mapping.writable || !mapping.file.empty()) continue;
    if (spans.empty() || spans.back().end != mapping.range.start) spans.push_back(mapping.range);
    spans.back().end = mapping.range.end;
  }
  return spans;
}

}  // namespace

HeapMap::HeapMap(Memory& memory, const python::Layout& layout, std::vector<AddressRange> ignored,
                 Progress& progress)
    : memory_(memory),
      pool_size_(layout.pool_size),
      progress_(progress),
      ignored_(std::move(ignored)) {
  std::ranges::sort(ignored_, {}, &AddressRange::start);
  find_libraries();
  // The heap of a process with torch has half a million before the program has done anything.
  reserve_in_huge_pages(chunks_, size_t{1} << 20U);
  for (AddressRange span : anonymous_spans(memory)) {
    if (const Library* library = library_at(span.start))
      span.start = std::min(span.end, round_up(library->range.end, kPageSize));
    if (span.size() > kLargestSpan) {
      is_complete_ = false;
    } else {
      classify(span);
    }
  }
}

void HeapMap::find_libraries() {
  std::string_view previous;
  for (const Mapping& mapping : memory_.mappings()) {
    if (!mapping.file.empty() && mapping.file != std::exchange(previous, mapping.file) &&
        library_at(mapping.range.start) == nullptr) {
      const std::optional<LoadedImage> image = LoadedImage::at(memory_, mapping.range.start);
      if (image && image->range().contains(mapping.range.start))
        libraries_.push_back({mapping.file, image->range()});
    }
    if (!mapping.writable || library_at(mapping.range.start) == nullptr) continue;
    Library& library = libraries_.back();
    const Address end = std::min(mapping.range.end, round_up(library.range.end, kPageSize));
    for (const AddressRange& pages : memory_.touched_pages({mapping.range.start, end}))
      library.data.push_back(pages);
  }
}

const Library* HeapMap::library_at(Address address) const {
  const auto next = std::ranges::upper_bound(
      libraries_, address, {}, [](const Library& library) { return library.range.start; });
  return next != libraries_.begin() && std::prev(next)->range.contains(address) ? &*std::prev(next)
                                                                                : nullptr;
}

void HeapMap::classify(AddressRange span) {
  Address page = span.start;
  for (const AddressRange& touched : memory_.touched_pages(span)) {
    for (page = std::max(page, touched.start); page < touched.end;) {
      if (raw(page) % kLongestIndexed == 0) progress_.at("mapping native memory");
      page = round_up(classify_at(page, span), kPageSize);
    }
  }
}

/// Returns the end of what starts at `page`.
Address HeapMap::classify_at(Address page, AddressRange span) {
  const auto after = std::ranges::upper_bound(ignored_, page, {}, &AddressRange::start);
  if (after != ignored_.begin() && page + kPageSize <= std::prev(after)->end)
    return page_of(std::prev(after)->end);
  if (other_bytes_ > kMostOther) {
    is_complete_ = false;
    return span.end;
  }
  // Nothing marks the main heap, but a run of well-formed chunks is no accident.
  constexpr size_t kConvincingRun = 16;
  Address end = add_pool(page);
  if (end == page) end = add_mimalloc_segment(page);
  if (end == page) end = add_mapped_chunk(page, span.end);
  if (end == page) end = add_arena_heap(page, span.end);
  if (end == page) end = add_heap(page, span.end, kConvincingRun);
  if (end != page) return end;
  add_other(page);
  return page + kPageSize;
}

void HeapMap::add_other(Address page) {
  if (other_.empty() || other_.back().end != page) other_.push_back({page, page});
  other_.back().end = page + kPageSize;
  other_bytes_ += kPageSize;
}

Address HeapMap::add_heap(Address first_chunk, Address end, size_t fewest_chunks) {
  const auto next_of = [&](Address chunk) {
    return chunk + glibc::heap_chunk_size(memory_.word(chunk + kWord), raw(end) - raw(chunk));
  };
  const auto is_followed = [&](Address chunk, Address next) {
    return next != chunk && next != end &&
           ((memory_.word(next + kWord) & kPreviousInUse) != 0 ||
            memory_.word(next) == raw(next) - raw(chunk));
  };
  Address chunk = first_chunk;
  for (size_t count = 0; count < fewest_chunks; ++count) {
    if (!is_followed(chunk, next_of(chunk))) return first_chunk;
    chunk = next_of(chunk);
  }
  chunk = first_chunk;
  for (Address next = next_of(chunk); is_followed(chunk, next);
       chunk = next, next = next_of(next)) {
    memory_.prefetch(next + kPageSize / 2);
    const Block block{chunk + kChunkHeader, raw(next) - raw(chunk) - kWord};
    const bool in_use = (memory_.word(block.start + block.size) & kPreviousInUse) != 0;
    if (in_use && !is_cached_free(block)) add_chunk(block);
  }
  // The last chunk is the unused rest, up to a page boundary. If not, a thread was changing the
  // heap, and what follows is left to be searched whole.
  if (next_of(chunk) == page_of(next_of(chunk))) return next_of(chunk);
  add_other(page_of(chunk));
  return page_of(chunk) + kPageSize;
}

// A chunk in a thread's cache looks allocated, but has one mark, which the first cache gives away.
bool HeapMap::is_cached_free(Block block) {
  const uint64_t first_list = kThreadCacheLists * sizeof(uint16_t);
  for (uint64_t list = 0;
       cache_key_ == 0 && block.size == kThreadCacheSize && list < kThreadCacheLists; ++list) {
    const Address entry = memory_.pointer(block.start + first_list + list * kWord);
    if ((memory_.word(entry - kWord) & ~kChunkFlags) == kSmallestChunk + list * kChunkHeader)
      cache_key_ = memory_.word(entry + kWord);
  }
  return cache_key_ != 0 && block.size <= kLargestCached &&
         memory_.word(block.start + kWord) == cache_key_;
}

// The heap of a thread's arena starts {arena, previous heap, size, protected size}.
Address HeapMap::add_arena_heap(Address page, Address end) {
  if (raw(page) % kArenaHeapAlignment != 0) return page;
  const Address arena = memory_.pointer(page);
  const uint64_t header = raw(arena) % kArenaHeapAlignment;
  const uint64_t size = memory_.word(page + 2 * kWord);
  if ((header != 32 && header != 48) || size == 0 || size % kPageSize != 0 ||
      size > raw(end) - raw(page))
    return page;
  const Address first = arena == page + header ? arena + kArenaSize : page + header;
  const Address last = add_heap(round_up(first, kChunkHeader), page + size, 0);
  const uint64_t usable = std::min(memory_.word(page + 3 * kWord), raw(end) - raw(page));
  return last == page + size ? page + std::max(size, usable) : last;
}

Address HeapMap::add_mapped_chunk(Address page, Address end) {
  const uint64_t size = glibc::mapped_chunk_size(memory_.word(page), memory_.word(page + kWord),
                                                 raw(end) - raw(page));
  if (size == 0) return page;
  add_chunk({page + kChunkHeader, size - kChunkHeader});
  return page + size;
}

void HeapMap::add_chunk(Block block) {
  const auto index = static_cast<uint32_t>(chunks_.size());
  chunks_.push_back(block);
  const Address end = block.start + std::min(block.size, kLongestIndexed);
  for (Address page = page_of(block.start); page < end; page = page + kPageSize) {
    Page* record = pages_.find(page);
    if (record == nullptr) {
      record = &page_records_.emplace_back(page > block.start ? index + 1 : index, false);
      pages_.set(page, record);
    }
    if (page <= block.start) record->starts.add(block.start);
  }
}

Address HeapMap::add_pool(Address page) {
  constexpr uint64_t kSizeClass = 36, kUsedEnd = 40, kLastOffset = 44;
  const View header = raw(page) % pool_size_ == 0 ? memory_.view(page, kPoolHeader) : View();
  const uint64_t size = (header.get<uint32_t>(kSizeClass) + uint64_t{1}) * 16;
  const uint64_t used_end = header.get<uint32_t>(kUsedEnd);
  if (size > kSizeClasses * 16 || header.get<uint32_t>(kLastOffset) != pool_size_ - size ||
      used_end < kPoolHeader || used_end > pool_size_)
    return page;
  if (header.get<uint32_t>(0) != 0) {
    Page* record = &page_records_.emplace_back(static_cast<uint32_t>(pools_.size()), true);
    pools_.push_back({page + kPoolHeader, static_cast<uint32_t>(size),
                      static_cast<uint32_t>((used_end - kPoolHeader) / size)});
    for (uint64_t offset = 0; offset < pool_size_; offset += kPageSize)
      pages_.set(page + offset, record);
  }
  return page + pool_size_;
}

Address HeapMap::add_mimalloc_segment(Address page) {
  python::MimallocSegment segment = python::mimalloc_segment_at(memory_, page);
  for (python::MimallocPage& run : segment.pages) {
    Page* record = &page_records_.emplace_back(static_cast<uint32_t>(pools_.size()), true);
    const auto blocks = static_cast<uint32_t>(run.is_free.size());
    const Address end = run.first + std::min(uint64_t{blocks} * run.block_size, kLongestIndexed);
    for (Address each = page_of(run.first); each < end; each = each + kPageSize)
      pages_.set(each, record);
    pools_.push_back({run.first, run.block_size, blocks, std::move(run.is_free)});
  }
  return page + segment.size;
}

std::optional<Block> HeapMap::pooled_at(Address address) const {
  const Page* page = pages_.find(address);
  if (page == nullptr || !page->is_pool) return std::nullopt;
  const Pool& pool = pools_[page->index];
  const uint64_t index = (raw(address) - raw(pool.first)) / pool.block_size;
  if (index >= pool.blocks || pool.is_known_free(index)) return std::nullopt;
  if (!pool.free_blocks.empty()) return pool[index];
  Address free = memory_.pointer(pool.first - kPoolHeader + kWord);
  for (uint64_t left = pool.blocks; left > 0 && free != Address::Null; --left) {
    if (free == pool[index].start) return std::nullopt;
    free = memory_.pointer(free);
  }
  return pool[index];
}

}  // namespace unpin::ledger
