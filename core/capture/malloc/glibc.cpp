#include "capture/malloc/glibc.h"

#include <algorithm>

#include "capture/target/ranges.h"

namespace unpin::malloc::glibc {
namespace {

using platform::kWord;

constexpr uint64_t kArenaHeapAlignment = uint64_t{64} << 20U;
constexpr uint64_t kSmallCacheLists = 64, kLargestCached = 1032;

/// tcache_perthread_struct: a count for each list, and then the lists.
struct CacheLayout {
  uint64_t block_size, first_list;
};

// Counts were bytes up to 2.29, and 2.42 added 12 lists for large chunks, which are off by default.
constexpr auto kCacheLayouts = std::to_array<CacheLayout>({{584, 64}, {648, 128}, {760, 152}});

}  // namespace

// It ends {next arena, next free arena, threads, bytes from the system, the most of those}.
bool fits_arena(Memory& memory, Address arena, const ArenaLayout& layout) {
  const Address end = arena + layout.size;
  const Address top = memory.pointer(arena + layout.top);
  const uint64_t bytes = memory.word(end - 2 * kWord);
  return raw(top) % kChunkHeader == 0 && memory.is_mapped(top, kChunkHeader) &&
         memory.is_mapped(memory.pointer(end - 5 * kWord), layout.size) && bytes != 0 &&
         bytes <= memory.word(end - kWord) && bytes >= (memory.word(top + kWord) & ~kChunkFlags);
}

const ArenaLayout* layout_of_arena(Memory& memory, Address arena) {
  const auto* found = std::ranges::find_if(
      kArenaLayouts, [&](const ArenaLayout& layout) { return fits_arena(memory, arena, layout); });
  return found == kArenaLayouts.end() ? nullptr : found;
}

bool HeapReader::has_unknown_layout() const {
  // A program that has this many has freed some, too.
  constexpr uint64_t kManyChunks = 256;
  return has_unknown_arena_ || (!has_met_cache_ && small_chunks_ >= kManyChunks);
}

std::optional<uint64_t> usable_size(Memory& memory, Address block) {
  constexpr uint64_t kLargest = uint64_t{64} << 10U;
  const uint64_t size = memory.word(block - kWord) & ~kChunkFlags;
  if (size == 0 || size > kLargest || size % kChunkHeader != 0) return std::nullopt;
  const uint64_t next = memory.word(block - kWord + size);
  const bool is_chunk = (next & kPreviousInUse) != 0 && (next & kWord) == 0;
  return is_chunk ? std::optional(size - kWord) : std::nullopt;
}

HeapReader::Extent HeapReader::read(Address start, Address limit, std::vector<Block>& blocks) {
  // Nothing marks the main heap, but a run of well-formed chunks is no accident.
  constexpr size_t kConvincingRun = 16;
  Extent extent = read_mapped_chunk(start, limit, blocks);
  if (extent.end == start) extent = read_arena_heap(start, limit, blocks);
  if (extent.end == start) extent = read_chunks(start, limit, kConvincingRun, blocks);
  return extent;
}

HeapReader::Extent HeapReader::read_mapped_chunk(Address start, Address limit,
                                                 std::vector<Block>& blocks) {
  const uint64_t size = mapped_chunk_size(memory_.architecture(), start, memory_.word(start),
                                          memory_.word(start + kWord), raw(limit) - raw(start));
  if (size != 0) blocks.push_back({start + kChunkHeader, size - kChunkHeader});
  return {start + size};
}

// The heap of a thread's arena starts {arena, previous heap, size, protected size}. The arena's own
// state follows that header in its first heap.
HeapReader::Extent HeapReader::read_arena_heap(Address start, Address limit,
                                               std::vector<Block>& blocks) {
  if (raw(start) % kArenaHeapAlignment != 0) return {start};
  const Address arena = memory_.pointer(start);
  const uint64_t header = raw(arena) % kArenaHeapAlignment;
  const uint64_t size = memory_.word(start + 2 * kWord), room = raw(limit) - raw(start);
  if ((header != 32 && header != 48) || size == 0 || !memory_.architecture().is_whole_pages(size) ||
      size > room)
    return {start};
  Address first = start + header;
  if (arena == first) {
    const ArenaLayout* layout = layout_of_arena(memory_, arena);
    has_unknown_arena_ |= layout == nullptr;
    if (layout == nullptr) return {start};
    first = arena + layout->size;
  }
  Extent chunks = read_chunks(round_up(first, kChunkHeader), start + size, 0, blocks);
  chunks.arena = arena;
  // A heap that has shrunk keeps its old pages, with freed chunks in them.
  if (chunks.end == start + size)
    chunks.end = start + std::max(size, std::min(memory_.word(start + 3 * kWord), room));
  return chunks;
}

HeapReader::Extent HeapReader::read_chunks(Address first, Address limit, size_t fewest,
                                           std::vector<Block>& blocks) {
  constexpr uint64_t kPrefetchDistance = 2048;
  const auto next_of = [&](Address chunk) {
    return chunk + heap_chunk_size(memory_.word(chunk + kWord), raw(limit) - raw(chunk));
  };
  const auto is_followed = [&](Address chunk, Address next) {
    return next != chunk && next != limit &&
           ((memory_.word(next + kWord) & kPreviousInUse) != 0 ||
            memory_.word(next) == raw(next) - raw(chunk));
  };
  Address chunk = first;
  for (size_t count = 0; count < fewest; ++count) {
    if (!is_followed(chunk, next_of(chunk))) return {first};
    chunk = next_of(chunk);
  }
  chunk = first;
  for (Address next = next_of(chunk); is_followed(chunk, next);
       chunk = next, next = next_of(next)) {
    memory_.prefetch(next + kPrefetchDistance);
    const Block block{chunk + kChunkHeader, raw(next) - raw(chunk) - kWord};
    const bool in_use = (memory_.word(block.start + block.size) & kPreviousInUse) != 0;
    if (in_use && !is_in_thread_cache(block)) blocks.push_back(block);
    if (!in_use) binned_.push_back({chunk, next});
  }
  // The last chunk is the heap's unused rest, which ends at a page boundary.
  const Architecture& architecture = memory_.architecture();
  if (architecture.is_whole_pages(raw(next_of(chunk))))
    return {.end = next_of(chunk), .top = chunk};
  const Address page = architecture.page_of(chunk), end = page + architecture.page_size;
  return {end, {page, end}};
}

// A freed chunk in a thread's cache (tcache) looks allocated. From 2.34 its second word is a key
// that all such chunks share. Before, only its cache's lists tell, and a cache starts its thread's
// heap.
bool HeapReader::is_in_thread_cache(Block block) {
  if (block.size > kLargestCached) return false;
  if (cache_key_ != 0) return memory_.word(block.start + kWord) == cache_key_;
  ++small_chunks_;
  for (const CacheLayout& layout : kCacheLayouts) {
    if (block.size == layout.block_size) read_thread_cache(block, layout.first_list);
  }
  return cached_.contains(block.start);
}

void HeapReader::read_thread_cache(Block block, uint64_t first_list) {
  constexpr size_t kLongestList = 1U << 16U;
  std::vector<Address> entries;
  for (uint64_t list = 0; list < kSmallCacheLists; ++list) {
    const auto fits = [&](Address entry) {
      return raw(entry) % kChunkHeader == 0 &&
             (memory_.word(entry - kWord) & ~kChunkFlags) == kSmallestChunk + list * kChunkHeader;
    };
    Address entry = memory_.pointer(block.start + first_list + list * kWord);
    if (entry != Address::Null && !fits(entry)) return;
    for (size_t count = 0; entry != Address::Null && fits(entry) && count < kLongestList; ++count) {
      entries.push_back(entry);
      // From 2.32 a link is disguised with its own address.
      const Address link = memory_.pointer(entry), revealed{raw(link) ^ (raw(entry) >> 12U)};
      entry = revealed == Address::Null || fits(revealed) ? revealed : link;
    }
  }
  if (entries.empty()) return;
  has_met_cache_ = true;
  cached_.insert(entries.begin(), entries.end());
  const auto key_of = [&](Address entry) { return memory_.word(entry + kWord); };
  const uint64_t key = key_of(entries.front());
  // The shared key is random. What is there in older releases is a pointer, or what the user left.
  if (!memory_.architecture().fits_address_space(key) &&
      std::ranges::all_of(entries, [&](Address entry) { return key_of(entry) == key; }))
    cache_key_ = key;
}

}  // namespace unpin::malloc::glibc
