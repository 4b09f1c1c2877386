#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <string_view>

#include "graph/snapshot.h"

namespace unpin {

/// Makes a Snapshot. Nodes may be added at any time, but receive their edges in id order: add the
/// edges of `open_node()`, then close it.
class SnapshotBuilder {
 public:
  SnapshotBuilder();

  /// What has been built so far. Flags, details and labels of edges may be changed in place.
  Snapshot& draft() { return draft_; }

  /// A guess at the number of nodes, to save regrowing the columns.
  void expect_nodes(size_t count);

  StringId string(std::string_view text);
  LabelId label(const Label& label);
  LabelId label(LabelKind kind, std::string_view name = {}, Flags<LabelFlag> flags = {}) {
    return label(Label{.name = string(name), .kind = kind, .flags = flags});
  }

  NodeId add_node(Address address, ClassId type, uint32_t owners);
  NodeId open_node() const { return NodeId{draft_.edges_end.size()}; }
  EdgeId add_edge(NodeId target, LabelId label) {
    draft_.label_of.add(label);
    return draft_.target.add(target);
  }
  void close_node() { draft_.edges_end.add(draft_.target.size()); }

  struct LateEdge {
    NodeId holder;
    NodeId target;
    LabelId label;
  };
  /// Closes every node, and puts each edge after its holder's others. Edge ids change.
  void insert_edges(std::vector<LateEdge> edges);

  /// Records the shape of a tensor, when it is known, along with the tensor.
  void add_tensor(Tensor tensor, std::optional<std::span<const int64_t>> shape);

  void weaken(EdgeId edge);
  void hold_while_key_lives(EdgeId edge, NodeId key);

  /// Makes the target of `edge` a part of the edge's holder, and hides the edge.
  void fold(NodeId holder, EdgeId edge);

  Snapshot finish() &&;

 private:
  void set_strength(EdgeId edge, Strength strength);

  Snapshot draft_;
  absl::flat_hash_map<std::string, StringId> string_ids_;
  absl::flat_hash_map<uint64_t, LabelId> label_ids_;
};

}  // namespace unpin
