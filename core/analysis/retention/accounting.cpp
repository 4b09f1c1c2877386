#include "analysis/retention/accounting.h"

namespace unpin {

Accounting account_for(const RetentionGraph& retention) {
  const Snapshot& snapshot = retention.snapshot();
  Accounting sum;
  for (const NodeId node : snapshot.nodes()) {
    if (snapshot.has(node, NodeFlag::Root)) continue;
    const uint32_t missing = retention.ownership().unexplained_owners(node);
    sum.references += snapshot.owners[node];
    sum.explained_references += snapshot.owners[node] - missing;
    if (snapshot.has(node, NodeFlag::Lost)) sum.lost_references += missing;
  }
  for (const EdgeId edge : snapshot.target.ids()) {
    sum.inferred_references +=
        uint64_t{snapshot.label(edge).flags.has(LabelFlag::Inferred) && snapshot.holds(edge) &&
                 !snapshot.has(snapshot.target[edge], NodeFlag::Root)};
  }
  const Simulation& simulation = retention.as_captured();
  for (const Buffer& buffer : snapshot.buffers) {
    const uint32_t start = simulation.tree.start[simulation.region.index_of(buffer.node)];
    // The place where a search began is unexplained too, but has no count of its own.
    const bool is_explained = simulation.region.rooting[start] != Rooting::Unexplained ||
                              snapshot.owners[simulation.region.nodes[start]] == 0;
    sum.bytes += buffer.bytes;
    if (is_explained) sum.explained_bytes += buffer.bytes;
  }
  return sum;
}

}  // namespace unpin
