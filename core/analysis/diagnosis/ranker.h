#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnosis/inspector.h"
#include "analysis/diagnosis/proposals.h"

// The one place that turns the inspectors' evidence into an order of edges.
namespace unpin {

/// The edge that a link makes a candidate, and its reason. Nothing if no edge can be cut for it.
std::optional<Culprit> candidate_for(const PathLink& at);

/// The edge to cut on a path, with all the evidence for it.
std::optional<Culprit> choose_on_live_path(const Path& path);
std::optional<Culprit> choose_on_dead_path(const Path& path);

/// The classes of edges on a cycle that can be cut, best first: known shapes, then container
/// entries, then the rest; the user's code before a library's; back-pointers before owners.
std::vector<Culprit> rank_cycle_breaks(RetentionGraph& retention, const Region& region,
                                       const Cycle& cycle);

/// Adds the evidence to each proposal, and puts the best first. Drops those that nobody can make.
void rank_proposals(Suspects& suspects, std::vector<Proposal>& proposals);

/// Lower is a better fix.
int rank_of(Role role);

}  // namespace unpin
