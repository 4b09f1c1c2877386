#pragma once

#include <optional>
#include <vector>

#include "analysis/growth/only.h"
#include "analysis/growth/series.h"

namespace unpin {

struct GrowthOptions {
  LeakOptions leaks;
  Only only = Only::Everything;
  bool program_ended = false;         // by itself and well, so every call has returned
  std::optional<uint64_t> host_room;  // the host memory that is left, where that is known
  RateUnit unit;
};

/// The findings of the last snapshot, judged by how they moved.
struct GrowthReport : LeakReport {
  std::vector<Step> steps;
  uint64_t judged_steps = 0;  // from the baseline to the last
  RateUnit unit;
};

/// `series` must have a step. The findings have their advice.
GrowthReport judge_growth(const Series& series, const GrowthOptions& options, Progress& progress);

}  // namespace unpin
