#pragma once

#include <optional>
#include <vector>

#include "capture/target/memory.h"
#include "snapshot/gpu_state.h"

namespace unpin::gpu {

/// PyTorch's CUDA caching allocator, read from outside.
class CachingAllocator {
 public:
  /// Looks up symbols, which the target need not be stopped for.
  explicit CachingAllocator(Memory& memory);

  /// Whether a thread is inside it.
  bool is_busy();

  /// Adds the segments, by address, and their blocks. There are none before CUDA starts.
  Result<> read(GpuState& gpu);

 private:
  Result<std::vector<Address>> device_allocators();
  void name_blocks(std::vector<PoolBlock>& blocks);

  Memory& memory_;
  std::optional<Address> instance_;  // the variable that points at it, if its library is loaded
  std::vector<Address> workspace_maps_;
  std::vector<Address> ipc_state_;
};

}  // namespace unpin::gpu
