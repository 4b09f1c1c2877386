#pragma once

#include "analysis/gpu/gpu_report.h"

namespace unpin {

/// One device's breakdown in two snapshots.
struct GpuChange {
  std::string device;
  std::vector<GpuLine> lines;                   // of either snapshot, with the later one's bytes
  std::vector<std::optional<uint64_t>> before;  // for each line
};

/// Leaves out a device of which only the heap's tensors are known.
std::vector<GpuChange> compare_gpus(const GpuReport& before, const GpuReport& after);

}  // namespace unpin
