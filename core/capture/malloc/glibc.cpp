#include "capture/malloc/glibc.h"

#include <algorithm>

#include "capture/target/ranges.h"

namespace unpin::malloc::glibc {
namespace {

using platform::kWord;

constexpr uint64_t kArenaHeapAlignment = uint64_t{64} << 20U, kArenaSize = 2200;
constexpr uint64_t kThreadCacheSize = 648, kThreadCacheLists = 64, kLargestCached = 1032;

}  // namespace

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
  const Address first = arena == start + header ? arena + kArenaSize : start + header;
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

// A freed chunk in a thread's cache (tcache) looks allocated, except that its second word is a key
// that all such chunks share. The key is learnt from the first cache that has an entry.
bool HeapReader::is_in_thread_cache(Block block) {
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

}  // namespace unpin::malloc::glibc
