#include "analysis/diagnosis/inspector.h"

// A stored tensor that has a grad_fn keeps every tensor that its graph has saved.
namespace unpin::inspectors {
namespace {

/// `grad_fn` cannot be changed, so the edge to cut is the nearest one that holds the tensor.
std::optional<Culprit> holder_of_graph(const PathLink& at) {
  constexpr int kMostHops = 64;
  if (!is_grad_fn(at.snapshot, at.link.edge)) return std::nullopt;
  const HolderTree& tree = at.simulation.tree;
  uint32_t node = at.link.from;
  for (int hops = 0; hops < kMostHops && tree.via[node] != kNone; ++hops) {
    const EdgeClassId id = at.class_into(node);
    if (id != EdgeClassId::None && at.retention.classes()[id].cuttable) {
      // What native code keeps cannot be detached from Python.
      if (at.retention.classes()[id].native) return std::nullopt;
      return Culprit{id, &reasons::kStoredGraph};
    }
    node = tree.parent[node];
    // A tensor that is inside a graph is not where the graph was stored.
    if (at.snapshot.shape(at.simulation.region.nodes[node]) == Shape::Backward) break;
  }
  return std::nullopt;
}

std::optional<Nomination> graph_on_path(const Path& path) {
  const std::optional<size_t> step = path.find(reasons::kStoredGraph);
  if (!step) return std::nullopt;
  return Nomination{*step,
                    {&reasons::kStoredGraph, path_weight::kCertain,
                     "It holds a tensor whose autograd graph holds the buffers."}};
}

}  // namespace

const Inspector kAutogradGraph{.on_fixed_link = holder_of_graph, .on_live_path = graph_on_path};

}  // namespace unpin::inspectors
