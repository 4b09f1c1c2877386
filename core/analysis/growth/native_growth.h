#pragma once

#include "analysis/diagnosis/finding.h"
#include "analysis/growth/trend.h"

namespace unpin {

/// The trend of a finding's native bytes. `holders` counts the objects that have them.
TrendFit judge_native_bytes(const Finding& finding, std::span<const Point> bytes,
                            std::span<const Point> holders);

/// Whether native blocks that something points at may well be a part of another leak, as the C++
/// side of a leaked graph is.
bool may_follow_another_leak(const Finding& finding, std::span<const Finding> findings);

}  // namespace unpin
