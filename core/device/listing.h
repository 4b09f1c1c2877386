#pragma once

#include "graph/gpu_listing.h"

namespace unpin::device {

/// Every device of this machine, from NVML and /proc. No process is stopped.
Result<std::vector<ListedGpu>> list_gpus();

/// All but its bytes. `root` is for tests.
GpuProcess describe_process(uint64_t pid, const std::string& root = "");

}  // namespace unpin::device
