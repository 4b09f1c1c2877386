#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "capture/target/memory.h"
#include "snapshot/gpu_state.h"

namespace unpin::gpu {

/// The `GatheredContext` that the allocator keeps for each block in use, by the block's address.
using BlockContexts = absl::flat_hash_map<Address, Address>;

struct Segment {
  PoolSegment whole;
  std::vector<PoolBlock> blocks;
  BlockContexts contexts;
};

/// Whether `address` could be the `DeviceCachingAllocator` of one device.
bool is_device_allocator(Memory& memory, Address address);

/// Whether a thread holds its lock, and so may be halfway through a change.
bool is_locked(Memory& memory, Address allocator);

/// Every segment of one device. Nothing unless they add up to the allocator's own counters.
std::optional<std::vector<Segment>> read_segments(Memory& memory, Address allocator,
                                                  uint32_t device);

}  // namespace unpin::gpu
