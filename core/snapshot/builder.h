#pragma once

#include <absl/container/flat_hash_map.h>

#include <future>
#include <optional>
#include <string>
#include <string_view>

#include "snapshot/snapshot.h"
#include "snapshot/stack_interner.h"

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

  /// Has an idle core fault in the room that the columns will take next. Call it often.
  void fault_ahead();

  StringId string(std::string_view text);
  LabelId label(const Label& label);
  LabelId label(LabelKind kind, std::string_view name = {}, Flags<LabelFlag> flags = {}) {
    return label(Label{.name = string(name), .kind = kind, .flags = flags});
  }

  /// The stack that is `frame` on top of `frame.caller`. Equal stacks get the same id.
  StackId stack(const StackFrame& frame) { return stack_ids_.intern(frame, draft_.stacks); }
  /// Records that `node` is a running frame, and the innermost one of `stack`.
  void add_running_frame(NodeId node, StackId stack) {
    draft_.running_frames.push_back({node, stack});
  }

  NodeId add_node(Address address, ClassId type, uint32_t owners) {
    draft_.class_of.add(type);
    draft_.owners.add(owners);
    draft_.size.add(0);
    draft_.detail.add(kNone);
    draft_.flags.add({});
    return draft_.address.add(address);
  }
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

  /// `edges` ascend. The ids of later edges change, so no ephemeron may be there yet.
  void erase_edges(std::span<const EdgeId> edges);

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
  // Nearly all strings are stored as they came, and need no second copy to be found by.
  absl::flat_hash_map<size_t, StringId> strings_by_hash_;
  absl::flat_hash_map<std::string, StringId> other_strings_;  // escaped, or with a taken hash
  absl::flat_hash_map<uint64_t, LabelId> label_ids_;
  StackInterner stack_ids_;
  uint64_t faulted_at_ = 0;  // nodes and edges
  std::shared_future<void> faulting_;
};

}  // namespace unpin
