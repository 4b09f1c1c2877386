#include "capture/runtimes/caches.h"

namespace unpin {

void group_cache_edges(python::Walker& walker, std::string_view name,
                       const std::function<bool(NodeId, const Label&)>& belongs) {
  Snapshot& draft = walker.draft();
  const StringId cache = walker.builder().string(name);
  std::vector<NodeId> behind;
  const auto rename = [&](EdgeId edge) {
    Label label = draft.label(edge);
    if (label.name == cache) return;
    label.kind = LabelKind::Native;
    label.name = cache;
    draft.label_of[edge] = walker.builder().label(label);
    if (draft.shape(draft.target[edge]) == Shape::Native) behind.push_back(draft.target[edge]);
  };
  for (const NodeId node : draft.nodes()) {
    // Only these can have such edges, and most of a heap is neither.
    const bool may_be_cache =
        draft.has(node, NodeFlag::Folded) ||
        (draft.edges(node).size() != 0 &&
         draft.label(EdgeId{draft.edges_end[node] - 1}).kind == LabelKind::Native);
    if (!may_be_cache) continue;
    for (const EdgeId edge : draft.edges(node)) {
      // A code object also keeps a copy of its own bytecode.
      const bool is_bytecode =
          draft.shape(node) == Shape::Code && draft.shape(draft.target[edge]) == Shape::Bytes;
      if (draft.label(edge).strength == Strength::Strong && !is_bytecode &&
          belongs(draft.unfolded(node), draft.label(edge)))
        rename(edge);
    }
  }
  while (!behind.empty()) {
    const NodeId holder = behind.back();
    behind.pop_back();
    for (const EdgeId edge : draft.edges(holder)) rename(edge);
  }
}

}  // namespace unpin
