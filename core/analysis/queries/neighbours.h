#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnosis/trace.h"

// Single steps through the graph as users see it. None changes the RetentionGraph, so they may run
// beside its other work.
namespace unpin {

bool covers(const RetentionGraph& retention, NodeId node);

/// None for a weak edge, or one that leads to no node of the retention.
EdgeClassId class_of_edge(const RetentionGraph& retention, EdgeId edge,
                          EdgeClassId Link::* which = &Link::edge_class);

Hop hop_along(const Snapshot& snapshot, EdgeId edge);

/// The single hops that a repeated or shortened one stands for; none if they cannot be found.
std::vector<Hop> spell_out(const RetentionGraph& retention, const Hop& hop);

/// The container's other entries that lead to an object of the same class.
std::vector<EdgeId> entries_like(const RetentionGraph& retention, const Hop& entry);

/// The step from `node` that `model` takes from another object.
std::optional<Hop> step_like(const RetentionGraph& retention, NodeId node, const Hop& model);

/// Every edge into `node`, weak ones too, grouped by its name and its holder's class. Strong ones
/// come first. It reads all edges of the snapshot.
std::vector<std::vector<EdgeId>> edges_into(const Snapshot& snapshot, NodeId node);

}  // namespace unpin
