#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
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

/// The size of the mapping that is a chunk of its own, from both words of its header; else 0.
constexpr uint64_t mapped_chunk_size(const Architecture& architecture, Address chunk,
                                     uint64_t first, uint64_t second, uint64_t room) {
  // From 2.43 the size leaves the header out, and the first word's low bit tells of huge pages.
  const uint64_t stated = second ^ kIsMapped;
  const bool lacks_header = !architecture.is_whole_pages(stated);
  const uint64_t size = lacks_header ? stated + kChunkHeader : stated;
  return first <= uint64_t{lacks_header} && architecture.is_whole_pages(raw(chunk) | size) &&
                 size <= room
             ? size
             : 0;
}

/// Offsets in malloc_state.
struct ArenaLayout {
  uint64_t size, top;
  uint64_t fast_bins;  // 0 from 2.43, which has none
};

/// The layouts that an arena may have, with the first of its words that can be the top first.
inline constexpr auto kArenaLayouts = std::to_array<ArenaLayout>({{2112, 8, 0}, {2200, 96, 16}});

/// Whether an arena's own accounts are where the layout has them.
bool fits_arena(Memory& memory, Address arena, const ArenaLayout& layout);
/// Null if none fits.
const ArenaLayout* layout_of_arena(Memory& memory, Address arena);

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

  /// Whether a heap that was read has arenas or thread caches of a layout that is not known.
  bool has_unknown_layout() const;

 private:
  Extent read_mapped_chunk(Address start, Address limit, std::vector<Block>& blocks);
  Extent read_arena_heap(Address start, Address limit, std::vector<Block>& blocks);
  Extent read_chunks(Address first, Address limit, size_t fewest, std::vector<Block>& blocks);
  bool is_in_thread_cache(Block block);
  void read_thread_cache(Block block, uint64_t first_list);

  Memory& memory_;
  uint64_t cache_key_ = 0;
  absl::flat_hash_set<Address> cached_;  // the entries of the caches that have no shared key
  bool has_met_cache_ = false, has_unknown_arena_ = false;
  uint64_t small_chunks_ = 0;
  std::vector<AddressRange> binned_;
};

}  // namespace unpin::malloc::glibc
