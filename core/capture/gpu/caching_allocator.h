#pragma once

#include <optional>
#include <vector>

#include "capture/gpu/device_allocator.h"
#include "snapshot/gpu_state.h"

namespace unpin::gpu {

/// PyTorch's CUDA caching allocator, read from outside.
class CachingAllocator {
 public:
  /// Looks up symbols, which the target need not be stopped for.
  explicit CachingAllocator(Memory& memory);

  /// Whether a thread is inside it.
  bool is_busy();

  /// Adds the segments, by address, their blocks, and the pinned blocks. There are none before CUDA
  /// starts.
  Result<> read(GpuState& gpu);
  /// Of the blocks that `read` has found; empty unless PyTorch records its history.
  const BlockContexts& contexts() const { return contexts_; }

 private:
  Result<std::vector<Address>> device_allocators();
  void name_blocks(std::vector<PoolBlock>& blocks);

  Memory& memory_;
  std::optional<Address> instance_;  // the variable that points at it, if its library is loaded
  std::vector<Address> workspace_maps_;
  std::vector<Address> ipc_state_;
  std::optional<Address> host_allocator_;
  BlockContexts contexts_;
};

}  // namespace unpin::gpu
