#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.h"

namespace unpin::malloc {

/// A block that an allocator has handed out.
struct Block {
  Address start;
  uint64_t size;
};

/// A run of blocks of one size, free ones among them: a pool of pymalloc, or a page of mimalloc.
struct Pool {
  Address first;
  uint32_t block_size;
  uint32_t blocks;                  // that have ever been used
  std::vector<bool> free_blocks{};  // empty for pymalloc, whose free list is read on demand

  uint32_t blocks_in_use = 0;

  bool is_known_free(uint64_t index) const { return !free_blocks.empty() && free_blocks[index]; }
  Block operator[](uint64_t index) const { return {first + index * block_size, block_size}; }
};

}  // namespace unpin::malloc
