#pragma once

#include "capture/target/memory.h"
#include "snapshot/gpu_state.h"

namespace unpin::gpu {

/// The blocks of PyTorch's caching host allocator, by address. `allocator` is its variable.
std::vector<PoolBlock> read_pinned_cache(Memory& memory, Address allocator);

}  // namespace unpin::gpu
