#pragma once

#include <vector>

#include "analysis/diagnosis/culprit.h"
#include "analysis/retention/retention_graph.h"

namespace unpin {

/// The classes of edges on a cycle that can be cut, best first: known shapes, then container
/// entries, then the rest; the user's code before a library's; back-pointers before owners.
std::vector<Culprit> rank_cycle_breaks(RetentionGraph& retention, const Region& region,
                                       const Cycle& cycle);

}  // namespace unpin
