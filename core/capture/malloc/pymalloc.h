#pragma once

#include <optional>

#include "capture/malloc/block.h"
#include "capture/target/memory.h"

// CPython's allocator for small objects (Objects/obmalloc.c). Its pools are aligned to their size,
// which depends on the version of Python and not on the kernel's page size.
namespace unpin::malloc {

/// Nothing unless a pool starts at `start`. A pool with no block in use is given with no blocks.
std::optional<Pool> pymalloc_pool_at(Memory& memory, Address start, uint64_t pool_size);

/// Whether the block at `block` has been given back to its pool.
bool is_on_pymalloc_free_list(Memory& memory, const Pool& pool, Address block);

}  // namespace unpin::malloc
