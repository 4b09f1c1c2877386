#pragma once

#include "snapshot/gpu_state.h"

namespace unpin {

/// A process on a device, as a member of a distributed job.
struct GpuProcess {
  uint64_t pid = 0;
  std::optional<uint64_t> bytes;
  bool is_visible = false;  // a process in another container is not
  std::string command;
  std::optional<uint64_t> rank;
  /// Nothing for a process that had no launcher, or of whose launcher nothing can be told.
  std::optional<bool> launcher_is_gone;
};

/// One of this machine's devices or a MIG instance of one, with all who use it.
struct ListedGpu {
  uint32_t index = 0;  // as nvidia-smi numbers them
  Board board;
  std::vector<GpuProcess> processes;  // largest first
  std::optional<Error> gap;           // why its figures or its processes are missing
};

}  // namespace unpin
