#pragma once

#include <memory>

#include "capture/gpu/caching_allocator.h"
#include "capture/gpu/nvml.h"

namespace unpin::gpu {

/// Gathers a target's GpuState in three steps, so that little of the work lengthens its pause.
class Probe {
 public:
  /// While the target still runs.
  Probe(Target& target, Memory& memory);

  /// Whether a moment later would be a better one to stop the target.
  bool is_mid_change() { return allocator_.is_busy(); }

  /// While it stands still.
  void ask_driver();

  /// From the memory of the same pause.
  GpuState read();
  /// After `read`.
  const BlockContexts& contexts() const { return allocator_.contexts(); }

 private:
  Target& target_;
  Memory& memory_;
  CachingAllocator allocator_;
  Result<std::unique_ptr<Nvml>> nvml_;
  Result<std::vector<NvmlDevice>> devices_;
};

}  // namespace unpin::gpu
