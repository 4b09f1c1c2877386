#include "snapshot/snapshot.h"

#include <algorithm>

namespace unpin {
namespace {

// Parts nest only a few deep; the limit keeps a damaged snapshot from looping.
constexpr int kDeepestFold = 8;

template <typename Record, typename Id>
const Record* find_sorted(const std::vector<Record>& records, Id Record::* field, Id id) {
  const auto found = std::ranges::lower_bound(records, id, {}, field);
  return found != records.end() && (*found).*field == id ? &*found : nullptr;
}

}  // namespace

NodeId Snapshot::holder(EdgeId edge) const {
  const auto& ends = edges_end.values();
  return NodeId{static_cast<uint32_t>(std::ranges::upper_bound(ends, raw(edge)) - ends.begin())};
}

NodeId Snapshot::unfolded(NodeId node) const {
  for (int depth = 0; depth < kDeepestFold && has(node, NodeFlag::Folded); ++depth) {
    node = NodeId{detail[node]};
  }
  return node;
}

NodeId Snapshot::shown(NodeId node) const {
  if (shape(node) == Shape::Cell && edges(node).size() == 1) node = target[*edges(node).begin()];
  return unfolded(node);
}

ScopeId Snapshot::scope(NodeId node) const {
  return has_scope(shape(node)) && !has(node, NodeFlag::Folded) ? ScopeId{detail[node]}
                                                                : ScopeId::None;
}

StackId Snapshot::stack_of(NodeId frame) const {
  const RunningFrame* running = find_sorted(running_frames, &RunningFrame::node, frame);
  return running == nullptr ? StackId::None : running->stack;
}

std::vector<ScopeId> Snapshot::scopes_on_stack(NodeId frame) const {
  std::vector<ScopeId> found;
  for (StackId stack = stack_of(frame); stack != StackId::None; stack = stacks[stack].caller) {
    if (stacks[stack].scope != ScopeId::None) found.push_back(stacks[stack].scope);
  }
  return found;
}

ClassId Snapshot::defined_class(NodeId node) const {
  return shape(node) == Shape::Class && !has(node, NodeFlag::Folded) ? ClassId{detail[node]}
                                                                     : ClassId::None;
}

std::string_view Snapshot::text(NodeId node) const {
  if (!has_text(shape(node)) || has(node, NodeFlag::Folded) || detail[node] == kNone) return {};
  return strings[StringId{detail[node]}];
}

NodeId Snapshot::key_of(EdgeId edge) const {
  const Label& own = label(edge);
  if (own.strength == Strength::WhileKeyLives) {
    const Ephemeron* entry = find_sorted(ephemerons, &Ephemeron::edge, edge);
    return entry == nullptr ? NodeId::None : entry->key;
  }
  if (own.kind != LabelKind::Value || own.name != StringId::Empty || raw(edge) == 0)
    return NodeId::None;
  const EdgeId before{raw(edge) - 1};
  return label(before).kind == LabelKind::Key ? target[before] : NodeId::None;
}

EdgeId Snapshot::edge_named(NodeId node, std::string_view name) const {
  for (const EdgeId edge : edges(node)) {
    if (strings[label(edge).name] == name) return edge;
    if (label(edge).kind != LabelKind::Through) continue;
    for (const EdgeId inner : edges(target[edge])) {
      if (strings[label(inner).name] == name) return inner;
    }
  }
  return EdgeId::None;
}

NodeId Snapshot::follow(NodeId node, std::string_view name) const {
  const EdgeId edge = node == NodeId::None ? EdgeId::None : edge_named(node, name);
  return edge == EdgeId::None ? NodeId::None : target[edge];
}

const Buffer* Snapshot::buffer(NodeId node) const {
  return find_sorted(buffers, &Buffer::node, node);
}

StackId Snapshot::allocated_on(NodeId buffer) const {
  const Allocation* known = find_sorted(allocations, &Allocation::node, buffer);
  return known == nullptr ? StackId::None : known->stack;
}

uint64_t Snapshot::native_bytes(NodeId node) const {
  const auto found = std::ranges::lower_bound(payloads, node, {}, &NativePayload::node);
  return found != payloads.end() && found->node == node ? found->bytes : 0;
}

const Tensor* Snapshot::tensor(NodeId node) const {
  return find_sorted(tensors, &Tensor::node, node);
}

std::span<const int64_t> Snapshot::shape_of(const Tensor& tensor) const {
  if (tensor.rank == kNone) return {};
  return std::span(dimensions).subspan(tensor.first_dimension, tensor.rank);
}

uint64_t Snapshot::element_bytes(const Tensor& tensor) const {
  uint64_t bytes = tensor.element_bytes;
  for (const int64_t extent : shape_of(tensor)) bytes *= static_cast<uint64_t>(extent);
  return bytes;
}

}  // namespace unpin
