#pragma once

#include "capture/arch/platform.h"

// A chunk of glibc's malloc starts with the size of the one before, then its own with three flags.
namespace unpin::glibc {

inline constexpr uint64_t kChunkHeader = 2 * platform::kWord, kSmallestChunk = 32;
inline constexpr uint64_t kPreviousInUse = 1, kIsMapped = 2, kChunkFlags = 7;

/// The size that the second word of a chunk in a heap states; 0 if it is not one that fits `room`.
constexpr uint64_t heap_chunk_size(uint64_t word, uint64_t room) {
  const uint64_t size = word & ~kChunkFlags;
  const bool is_sound =
      size >= kSmallestChunk && size % kChunkHeader == 0 && (word & kIsMapped) == 0 && size <= room;
  return is_sound ? size : 0;
}

/// The same for a chunk that is a mapping of its own, from both of its words.
constexpr uint64_t mapped_chunk_size(uint64_t first, uint64_t second, uint64_t room) {
  const uint64_t size = second ^ kIsMapped;
  return first == 0 && size % platform::kPageSize == 0 && size <= room ? size : 0;
}

}  // namespace unpin::glibc
