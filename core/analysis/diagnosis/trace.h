#pragma once

#include <string>
#include <vector>

#include "analysis/retention/retention_graph.h"

namespace unpin {

/// One edge as users see it, with dicts, cells and closure tuples folded away.
struct Hop {
  NodeId from;
  NodeId to;
  EdgeId edge;
  uint64_t repeats = 1;  // the same edge, this many times in a row
  uint64_t skipped = 0;  // further edges after it that are left out
  bool is_cut = false;
};

/// The evidence for one way in which a node is held.
struct Trace {
  enum class From : uint8_t { Root, NativeCode, Cycle };

  From from = From::Root;
  NodeId start = NodeId::None;
  std::vector<Hop> cycle;  // from `start` round to `start`
  std::vector<Hop> path;   // from `start` to the node

  NodeId end() const { return path.empty() ? start : path.back().to; }
};

/// The way to `node` in `simulation`, with the edges of `marked` shown as cut. Of the loops in a
/// cycle, one through a marked edge is preferred.
Trace trace_to(RetentionGraph& retention, const Simulation& simulation, uint32_t node,
               const Cut& marked);

/// For a buffer, the outermost tensor over it at the end of its way; for any other node, itself.
uint32_t shown_for(const Snapshot& snapshot, const Simulation& simulation, uint32_t node);

/// The way to `node` as one line: `__main__.MODEL.head.weight`. Only its end, if it is long.
std::string expression_for(const Snapshot& snapshot, const Simulation& simulation, uint32_t node);

}  // namespace unpin
