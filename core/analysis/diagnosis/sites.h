#pragma once

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Settles the edge's sites: the watched statement if there is one, and else the bytecode's best.
void locate(const RetentionGraph& retention, FixEdge& edge);

/// What a bound method, a partial or a cache calls, through any number of them; else `node`.
NodeId function_behind(const Snapshot& snapshot, NodeId node);

/// The name of the Python function behind a callable; empty if there is none.
std::string_view function_name(const Snapshot& snapshot, NodeId callable);

}  // namespace unpin
