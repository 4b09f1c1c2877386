#include "report/chrome/heap_roots.h"

#include <algorithm>

#include "analysis/retention/ownership.h"

namespace unpin {
namespace {

/// Marks what `start` holds, depth first, and tells `leave` of each node when it is done with it.
template <typename Leave>
void mark_from(const Snapshot& snapshot, NodeId start, std::vector<bool>& marked, Leave leave) {
  struct Visit {
    NodeId node;
    IdRange<EdgeId>::Iterator next;
  };
  if (marked[raw(start)]) return;
  std::vector<Visit> stack;
  const auto enter = [&](NodeId node) {
    marked[raw(node)] = true;
    stack.push_back({node, snapshot.edges(node).begin()});
  };
  for (enter(start); !stack.empty();) {
    Visit& top = stack.back();
    if (top.next == snapshot.edges(top.node).end()) {
      leave(top.node);
      stack.pop_back();
      continue;
    }
    const EdgeId edge = *top.next;
    ++top.next;
    if (snapshot.holds(edge) && !marked[raw(snapshot.target[edge])]) enter(snapshot.target[edge]);
  }
}

}  // namespace

HeapRoots roots_of(const Snapshot& snapshot) {
  HeapRoots roots;
  std::vector<bool> reached(snapshot.node_count());
  const auto reach = [&](std::vector<NodeId>& group, NodeId node) {
    group.push_back(node);
    mark_from(snapshot, node, reached, [](NodeId) {});
  };
  const Ownership ownership(snapshot);
  for (const NodeId node : snapshot.nodes()) {
    switch (ownership.rooting(node)) {
      case Rooting::Anchor: reach(roots.anchors, node); break;
      case Rooting::Unexplained: reach(roots.native, node); break;
      case Rooting::Lost: reach(roots.lost, node); break;
      case Rooting::None: break;
    }
  }

  // The node that a search leaves last is in a cycle that no other holds. A root on anything
  // further down would take its bytes out of that cycle's retained size.
  std::vector<bool> seen = reached;
  std::vector<NodeId> left;
  for (const NodeId node : snapshot.nodes())
    mark_from(snapshot, node, seen, [&](NodeId done) { left.push_back(done); });
  std::ranges::reverse(left);
  for (const NodeId node : left) {
    if (!reached[raw(node)]) reach(roots.dead, node);
  }
  return roots;
}

}  // namespace unpin
