#pragma once

#include <vector>

#include "base/huge_pages.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// For each node, 1 if it is a start or is reached from one along strong edges and those of
/// the strength `also`.
template <typename IsStart>
Column<NodeId, uint8_t> reached_from(const Snapshot& snapshot, Strength also, IsStart is_start) {
  std::vector<uint8_t> follows;
  follows.reserve(snapshot.labels.size());
  for (const Label& label : snapshot.labels.values())
    follows.push_back(label.strength == Strength::Strong || label.strength == also);
  Column<NodeId, uint8_t> reached;
  fill_in_huge_pages(reached.values(), snapshot.node_count());
  // One sweep in id order reads the columns front to back; only edges that point back need a stack.
  std::vector<NodeId> pending;
  for (const NodeId front : snapshot.nodes()) {
    if (reached[front] == 0 && !is_start(front)) continue;
    reached[front] = 1;
    for (NodeId node = front;;) {
      for (const EdgeId edge : snapshot.edges(node)) {
        const NodeId target = snapshot.target[edge];
        const uint8_t is_new = follows[raw(snapshot.label_of[edge])] & ~reached[target];
        reached[target] |= is_new;
        if ((is_new & uint8_t{target < front}) != 0) pending.push_back(target);
      }
      if (pending.empty()) break;
      node = pending.back();
      pending.pop_back();
    }
  }
  return reached;
}

}  // namespace unpin
