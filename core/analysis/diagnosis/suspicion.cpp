#include "analysis/diagnosis/suspicion.h"

#include <set>

namespace unpin {
namespace {

// Two of a thing may be "current" and "previous"; three look like a habit.
constexpr uint64_t kSuspectEntries = 3;

/// Whether a tensor's graph starts with a run of one operation, as that of a running total does.
bool is_accumulated(const Snapshot& snapshot, NodeId tensor) {
  NodeId node = snapshot.follow(tensor, "grad_fn");
  for (uint64_t run = 1; run < kSuspectEntries && node != NodeId::None; ++run) {
    NodeId same = NodeId::None;
    for (const EdgeId edge : snapshot.edges(node)) {
      if (class_name(snapshot, snapshot.target[edge]) == class_name(snapshot, node))
        same = snapshot.target[edge];
    }
    node = same;
  }
  return node != NodeId::None;
}

/// Every training step has a graph in a variable or two, and in a library's outputs. Any other
/// graph is stray, and so is a running total.
bool is_stray_graph(RetentionGraph& retention, const Region& region, EdgeClassId id) {
  const EdgeClass& edges = retention.classes()[id];
  const bool is_variable = edges.kind == LabelKind::Local || edges.kind == LabelKind::Global;
  const bool is_users = retention.source_facts(id).in_user_code;
  if (edges.is_entries())
    return (is_users || retention.source_facts(id).grows) &&
           count_held(retention, region, id) >= kSuspectEntries;
  return (is_users && !is_variable) || std::ranges::any_of(region.links, [&](const Link& link) {
           return link.edge_class == id &&
                  is_accumulated(retention.snapshot(),
                                 retention.snapshot().shown(region.nodes[link.to]));
         });
}

bool is_suspect(RetentionGraph& retention, const HolderGroup& group, const Region& region,
                const Culprit& culprit) {
  const EdgeClass& edges = retention.classes()[culprit.edges];
  switch (culprit.reason->suspicion) {
    case Suspicion::Never: return false;
    case Suspicion::Always: return true;
    case Suspicion::IfGraphIsStray: return is_stray_graph(retention, region, culprit.edges);
    case Suspicion::IfManyBuffers: return group.targets.size() >= kSuspectEntries;
    case Suspicion::IfItFills: break;
  }
  const bool can_fill = edges.native
                            ? edges.origin != Origin::Library
                            : retention.source_facts(culprit.edges).grows && !edges.bounded;
  return can_fill && count_held(retention, region, culprit.edges) >= kSuspectEntries;
}

/// Whether the culprit is a library's container, and its path to the buffers has an edge that was
/// only inferred from the library's native memory.
bool rests_on_a_guess(RetentionGraph& retention, const HolderGroup& group,
                      const Simulation& simulation) {
  const Culprit& first = group.culprits.front();
  if (!first.is(reasons::kEntries) || retention.source_facts(first.edges).in_user_code)
    return false;
  for (uint32_t node = simulation.region.index_of(group.targets.front());
       simulation.tree.via[node] != kNone; node = simulation.tree.parent[node]) {
    const EdgeClassId id = simulation.region.links[simulation.tree.via[node]].edge_class;
    if (id == EdgeClassId::None) continue;
    const EdgeClass& edges = retention.classes()[id];
    if (edges.native && edges.name == StringId::Empty && edges.origin == Origin::Library)
      return true;
  }
  return false;
}

/// How many of `frames` no other of them has called. Nested calls of one function, as a model's
/// `forward` makes, are one thread.
size_t count_threads(const Snapshot& snapshot, const std::set<NodeId>& frames) {
  std::set<StackId> stacks;
  for (const NodeId frame : frames) stacks.insert(snapshot.stack_of(frame));
  return std::ranges::count_if(frames, [&](NodeId frame) {
    for (StackId stack = snapshot.stack_of(frame); stack != StackId::None;) {
      stack = snapshot.stacks[stack].caller;
      if (stack != StackId::None && stacks.contains(stack)) return false;
    }
    return true;
  });
}

/// Each instance has a running frame of its own, as when threads are started and never stopped.
bool is_held_by_many_threads(const Snapshot& snapshot, const HolderGroup& group,
                             const Simulation& simulation) {
  std::set<NodeId> frames;
  std::set<ScopeId> functions;
  for (const NodeId target : group.targets) {
    const uint32_t root = simulation.tree.start[simulation.region.index_of(target)];
    if (snapshot.shape(simulation.region.nodes[root]) != Shape::Frame) return false;
    frames.insert(simulation.region.nodes[root]);
    functions.insert(snapshot.scope(simulation.region.nodes[root]));
  }
  return functions.size() == 1 && count_threads(snapshot, frames) >= kSuspectEntries;
}

}  // namespace

bool looks_like_a_leak(RetentionGraph& retention, const HolderGroup& group,
                       const Simulation& simulation) {
  const bool all_suspect = std::ranges::all_of(group.culprits, [&](const Culprit& culprit) {
    return is_suspect(retention, group, simulation.region, culprit);
  });
  return (all_suspect && !rests_on_a_guess(retention, group, simulation)) ||
         is_held_by_many_threads(retention.snapshot(), group, simulation);
}

}  // namespace unpin
