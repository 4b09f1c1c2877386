#pragma once

#include <optional>
#include <vector>

#include "capture/malloc/block.h"
#include "capture/target/memory.h"

// glibc's malloc (malloc/malloc.c and malloc/arena.c). A chunk starts with two words: the size of
// the chunk before it, which is valid only while that one is free, and its own size with three
// flags. The block that the program gets follows them.
namespace unpin::malloc::glibc {

inline constexpr uint64_t kChunkHeader = 2 * platform::kWord, kSmallestChunk = 32;
inline constexpr uint64_t kPreviousInUse = 1, kIsMapped = 2, kChunkFlags = 7;

/// The size that the second word of a chunk in a heap states; 0 if it is not one that fits `room`.
constexpr uint64_t heap_chunk_size(uint64_t word, uint64_t room) {
  const uint64_t size = word & ~kChunkFlags;
  const bool is_sound =
      size >= kSmallestChunk && size % kChunkHeader == 0 && (word & kIsMapped) == 0 && size <= room;
  return is_sound ? size : 0;
}

/// The same for a chunk that is a mapping of its own, from both words of its header.
constexpr uint64_t mapped_chunk_size(const Architecture& architecture, Address chunk,
                                     uint64_t first, uint64_t second, uint64_t room) {
  const uint64_t size = second ^ kIsMapped;
  return first == 0 && architecture.is_whole_pages(raw(chunk) | size) && size <= room ? size : 0;
}

/// The usable size of a small block that is in use; nothing under another allocator.
std::optional<uint64_t> usable_size(Memory& memory, Address block);

/// Lists the blocks in use, from the chunks' own headers. It needs none of glibc's symbols.
class HeapReader {
 public:
  /// How far one heap or mapped chunk went.
  struct Extent {
    Address end;
    /// The page in which the chunks stopped making sense, if they did. A thread was probably
    /// changing the heap there.
    AddressRange broken_page{};
    Address top{};    // where the heap's unused rest starts; null for a mapped chunk
    Address arena{};  // null for the main one
  };

  explicit HeapReader(Memory& memory) : memory_(memory) {}

  /// If a heap or a mapped chunk starts at `start`, appends its blocks in use to `blocks`, in
  /// address order. If not, the extent ends at `start`. No chunk may reach past `limit`.
  Extent read(Address start, Address limit, std::vector<Block>& blocks);

  /// The free chunks in the arenas' bins, with their headers, ascending.
  const std::vector<AddressRange>& binned() const { return binned_; }

 private:
  Extent read_mapped_chunk(Address start, Address limit, std::vector<Block>& blocks);
  Extent read_arena_heap(Address start, Address limit, std::vector<Block>& blocks);
  Extent read_chunks(Address first, Address limit, size_t fewest, std::vector<Block>& blocks);
  bool is_in_thread_cache(Block block);

  Memory& memory_;
  uint64_t cache_key_ = 0;
  std::vector<AddressRange> binned_;
};

}  // namespace unpin::malloc::glibc
