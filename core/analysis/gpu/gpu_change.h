#pragma once

#include "analysis/gpu/gpu_report.h"

namespace unpin {

/// One device's breakdown in two snapshots.
struct GpuChange : BreakdownChange {
  std::string device;
};

/// Leaves out a device of which only the heap's tensors are known.
std::vector<GpuChange> compare_gpus(const GpuReport& before, const GpuReport& after);

}  // namespace unpin
