#pragma once

#include <vector>

#include "capture/target/memory.h"

// The allocator of free-threaded builds, whose collector finds its objects through it.
namespace unpin::malloc {

/// A run of blocks of one size.
struct MimallocPage {
  /// Which of a thread's heaps the page belongs to.
  enum class Heap : uint8_t { Memory, Objects, Collected, CollectedWithPrefix };

  Address first;
  uint32_t block_size;
  Heap heap;
  std::vector<bool> is_free;  // for each block that has ever been ready for use
};

struct MimallocSegment {
  uint64_t size = 0;
  std::vector<MimallocPage> pages;
};

inline constexpr uint64_t kSegmentAlignment = uint64_t{32} << 20U;

/// Of size 0 unless a segment in use starts at `start`.
MimallocSegment mimalloc_segment_at(Memory& memory, Address start);

}  // namespace unpin::malloc
