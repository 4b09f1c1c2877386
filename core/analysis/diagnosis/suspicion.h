#pragma once

#include "analysis/diagnosis/holder_groups.h"

namespace unpin {

/// Whether one snapshot gives grounds to think that a reachable group leaks. `simulation` is of its
/// region, with no cut. The group must have a culprit.
bool looks_like_a_leak(RetentionGraph& retention, const HolderGroup& group,
                       const Simulation& simulation);

}  // namespace unpin
