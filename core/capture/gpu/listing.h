#pragma once

#include "capture/target/memory_use.h"
#include "snapshot/gpu_listing.h"

namespace unpin::gpu {

/// Every device of this machine, from NVML and /proc. No process is stopped.
Result<std::vector<ListedGpu>> list_gpus();

/// What a process has on each device that it uses, out of that device's size.
Result<std::vector<MemoryUse>> memory_of(uint64_t pid);

/// All but its bytes. `root` is for tests.
GpuProcess describe_process(uint64_t pid, const std::string& root = "");

}  // namespace unpin::gpu
