#include "snapshot/running.h"

#include <absl/container/flat_hash_map.h>

namespace unpin {

StackId deepest_running_stack(const Snapshot& snapshot) {
  absl::flat_hash_map<StackId, uint32_t> depths;
  std::pair deepest(0U, StackId::None);
  for (const RunningFrame& frame : snapshot.running_frames) {
    const uint32_t depth = depths[snapshot.stacks[frame.stack].caller] + 1;
    depths[frame.stack] = depth;
    deepest = std::max(deepest, std::pair(depth, frame.stack));
  }
  return deepest.second;
}

}  // namespace unpin
