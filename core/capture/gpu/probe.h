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

  /// Just before the pause, and again after it. NVML is never asked in between: it can take long,
  /// and can wait for the stopped process.
  void ask_driver();

  /// From the memory of the pause.
  GpuState read(std::vector<std::string>& warnings);
  /// After `read`.
  const BlockContexts& contexts() const { return allocator_.contexts(); }

 private:
  Target& target_;
  Memory& memory_;
  CachingAllocator allocator_;
  Result<std::unique_ptr<Nvml>> nvml_;
  std::vector<Result<std::vector<NvmlDevice>>> answers_;
};

}  // namespace unpin::gpu
