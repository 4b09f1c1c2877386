#pragma once

#include "analysis/gpu/gpu_report.h"

namespace unpin {

/// Makes the lines of a device whose other fields are filled in. Where two sources contradict each
/// other, the figures that rest on both are unknown, and `gaps` gets the reason.
std::vector<BreakdownLine> break_down(const RetentionGraph& retention, const GpuState& gpu,
                                      const PoolUse& use, const DeviceAccount& account,
                                      std::vector<GpuGap>& gaps);

/// Whether the allocations are from one of JAX's libraries.
bool is_from_jax(const DriverBytes& allocations);

}  // namespace unpin
