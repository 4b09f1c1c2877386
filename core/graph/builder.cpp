#include "graph/builder.h"

#include <algorithm>
#include <bit>

#include "base/huge_pages.h"
#include "base/text.h"

namespace unpin {

SnapshotBuilder::SnapshotBuilder() { string(""); }

void SnapshotBuilder::expect_nodes(size_t count) {
  constexpr size_t kEdgesPerNode = 3;
  const auto reserve = [](size_t size, auto&... columns) {
    (reserve_in_huge_pages(columns.values(), size), ...);
  };
  reserve(count, draft_.address, draft_.class_of, draft_.owners, draft_.size, draft_.detail,
          draft_.flags, draft_.edges_end);
  reserve(count * kEdgesPerNode, draft_.target, draft_.label_of);
}

StringId SnapshotBuilder::string(std::string_view text) {
  const absl::string_view key(text.data(),
                              text.size());  // NOLINT(bugprone-suspicious-stringview-data-usage)
  if (const auto known = string_ids_.find(key); known != string_ids_.end()) return known->second;
  const std::string safe = printable(text);
  StringTable& table = draft_.strings;
  table.bytes.insert(table.bytes.end(), safe.begin(), safe.end());
  return string_ids_[key] = table.ends.add(table.bytes.size());
}

LabelId SnapshotBuilder::label(const Label& label) {
  const auto [entry, is_new] = label_ids_.try_emplace(std::bit_cast<uint64_t>(label));
  if (is_new) entry->second = draft_.labels.add(label);
  return entry->second;
}

NodeId SnapshotBuilder::add_node(Address address, ClassId type, uint32_t owners) {
  draft_.class_of.add(type);
  draft_.owners.add(owners);
  draft_.size.add(0);
  draft_.detail.add(kNone);
  draft_.flags.add({});
  return draft_.address.add(address);
}

void SnapshotBuilder::add_tensor(Tensor tensor, std::optional<std::span<const int64_t>> shape) {
  if (shape) {
    tensor.first_dimension = static_cast<uint32_t>(draft_.dimensions.size());
    tensor.rank = static_cast<uint32_t>(shape->size());
    draft_.dimensions.insert(draft_.dimensions.end(), shape->begin(), shape->end());
  }
  draft_.tensors.push_back(tensor);
}

void SnapshotBuilder::insert_edges(std::vector<LateEdge> edges) {
  while (raw(open_node()) < draft_.node_count()) close_node();
  std::ranges::stable_sort(edges, {}, &LateEdge::holder);
  std::vector<NodeId>& targets = draft_.target.values();
  std::vector<LabelId>& labels = draft_.label_of.values();
  // From the back, so that each old edge moves once.
  uint32_t unmoved = draft_.target.size();
  targets.resize(unmoved + edges.size());
  labels.resize(unmoved + edges.size());
  for (size_t index = edges.size(); index-- > 0;) {
    const uint32_t place = draft_.edges_end[edges[index].holder];
    const auto insert = [&](auto& column, auto value) {
      std::copy_backward(column.begin() + place, column.begin() + unmoved,
                         column.begin() + unmoved + index + 1);
      column[place + index] = value;
    };
    insert(targets, edges[index].target);
    insert(labels, edges[index].label);
    unmoved = place;
  }
  uint32_t inserted = 0;
  for (const NodeId node : draft_.nodes()) {
    while (inserted < edges.size() && edges[inserted].holder == node) ++inserted;
    draft_.edges_end[node] += inserted;
  }
}

void SnapshotBuilder::set_strength(EdgeId edge, Strength strength) {
  Label changed = draft_.label(edge);
  changed.strength = strength;
  draft_.label_of[edge] = label(changed);
}

void SnapshotBuilder::weaken(EdgeId edge) { set_strength(edge, Strength::Weak); }

void SnapshotBuilder::hold_while_key_lives(EdgeId edge, NodeId key) {
  if (draft_.label(edge).strength != Strength::Strong) return;
  set_strength(edge, Strength::WhileKeyLives);
  draft_.ephemerons.push_back({edge, key});
}

void SnapshotBuilder::fold(NodeId holder, EdgeId edge) {
  const NodeId part = draft_.target[edge];
  draft_.flags[part].set(NodeFlag::Folded);
  draft_.detail[part] = raw(holder);
  draft_.label_of[edge] = label(Label{.kind = LabelKind::Through});
}

Snapshot SnapshotBuilder::finish() && {
  while (raw(open_node()) < draft_.node_count()) close_node();
  std::ranges::sort(draft_.ephemerons, {}, &Ephemeron::edge);
  std::ranges::sort(draft_.buffers, {}, &Buffer::node);
  std::ranges::sort(draft_.tensors, {}, &Tensor::node);
  return std::move(draft_);
}

}  // namespace unpin
