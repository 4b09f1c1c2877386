#pragma once

#include "analysis/growth/growth_report.h"

namespace unpin {

/// How the findings of this signature moved.
Growth growth_of(const Series& series, const Finding& finding);

/// Revises the verdict of one snapshot, and whether the finding is minor, by its growth.
void judge_by_growth(const Snapshot& snapshot, const GrowthOptions& options, uint64_t judged_steps,
                     Finding& finding);

}  // namespace unpin
