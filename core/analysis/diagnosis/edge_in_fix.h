#pragma once

#include <string>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// One edge of one fix, with all that an edit or its advice may depend on.
struct EdgeInFix {
  const Snapshot& snapshot;
  const Finding& finding;
  const Fix& fix;
  const FixEdge& edge;
  NodeId holder;  // the ends of the sample edge, as users see them
  NodeId target;

  bool is_dead() const { return finding.kind != Kind::Retained; }

  /// Whether a trace of the finding has an edge whose name `fits`.
  template <typename Fits>
  bool passes(Fits fits) const {
    const auto is_it = [&](const Hop& hop) {
      return fits(snapshot.strings[snapshot.label(hop.edge).name]);
    };
    return std::ranges::any_of(finding.traces, [&](const Trace& trace) {
      return std::ranges::any_of(trace.cycle, is_it) || std::ranges::any_of(trace.path, is_it);
    });
  }
};

inline EdgeInFix edge_in_fix(const Snapshot& snapshot, const Finding& finding, const Fix& fix,
                             const FixEdge& edge) {
  return {snapshot,
          finding,
          fix,
          edge,
          snapshot.unfolded(snapshot.holder(edge.sample)),
          snapshot.shown(snapshot.target[edge.sample])};
}

}  // namespace unpin
