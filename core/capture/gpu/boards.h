#pragma once

#include "capture/gpu/loaded.h"
#include "capture/gpu/nvml.h"
#include "snapshot/gpu_state.h"

namespace unpin::gpu {

struct Boards {
  std::vector<Board> read;
  std::vector<BoardGap> gaps;
};

/// With no process's name or share.
Board board_of(const NvmlDevice& device);

/// NVML's devices under the names that a process with this environment has for them. CUDA numbers
/// them in its own way, and when that cannot be worked out the result is an error, not a guess.
Result<Boards> boards_of(uint64_t pid, const Environment& environment,
                         std::span<const NvmlDevice> devices);

}  // namespace unpin::gpu
