#include "analysis/retention/ages.h"

namespace unpin {
namespace {

uint64_t key_at(const Snapshot& snapshot, NodeId node, StringId name) {
  return absl::Hash<std::pair<Address, size_t>>()(
      {snapshot.address[node], std::hash<std::string_view>()(snapshot.strings[name])});
}

uint64_t object_key(const Snapshot& snapshot, NodeId node) {
  return key_at(snapshot, node, snapshot.type(node).name);
}

uint64_t variable_key(const Snapshot& snapshot, NodeId holder, EdgeId edge) {
  return key_at(snapshot, snapshot.unfolded(holder), snapshot.label(edge).name);
}

/// An in-place operation leaves a tensor where it is, and gives it a new graph.
NodeId value_of_variable(const Snapshot& snapshot, EdgeId edge) {
  const NodeId value = snapshot.shown(snapshot.target[edge]);
  const NodeId graph =
      snapshot.shape(value) == Shape::Tensor ? snapshot.follow(value, "grad_fn") : NodeId::None;
  return graph == NodeId::None ? value : graph;
}

}  // namespace

Ages::Sample::Sample(const Snapshot& snapshot, const Region& region) {
  objects.reserve(region.size());
  for (const NodeId node : region.nodes) objects.push_back(object_key(snapshot, node));
  for (const Link& link : region.links) {
    const LabelKind kind = snapshot.label(link.edge).kind;
    if (is_entry(kind) || kind == LabelKind::Fixed || kind == LabelKind::Through) continue;
    variables.emplace_back(variable_key(snapshot, region.nodes[link.from], link.edge),
                           object_key(snapshot, value_of_variable(snapshot, link.edge)));
  }
}

void Ages::add(const Sample& sample, bool is_baseline) {
  steps_ = is_baseline ? 0 : steps_ + 1;
  absl::flat_hash_map<uint64_t, uint32_t> births(sample.objects.size());
  for (const uint64_t object : sample.objects) {
    const auto known = births_.find(object);
    births.emplace(object, is_baseline || known == births_.end() ? steps_ : known->second);
  }
  absl::flat_hash_map<uint64_t, uint64_t> new_values;
  chains_.clear();
  for (const auto& [variable, value] : sample.variables) {
    if (births_.contains(value)) continue;
    new_values.emplace(variable, value);
    const auto former = new_values_.find(variable);
    if (former != new_values_.end() && births.contains(former->second)) chains_.insert(variable);
  }
  births_ = std::move(births);
  new_values_ = std::move(new_values);
}

void Ages::repeat(bool is_baseline) {
  steps_ = is_baseline ? 0 : steps_ + 1;
  if (is_baseline) {
    for (auto& [object, birth] : births_) birth = 0;
  }
  new_values_.clear();
  chains_.clear();
}

uint32_t Ages::birth(const Snapshot& snapshot, NodeId node) const {
  const auto found = births_.find(object_key(snapshot, node));
  return found == births_.end() ? 0 : found->second;
}

bool Ages::extends_chain(const Snapshot& snapshot, EdgeId edge) const {
  return !chains_.empty() && chains_.contains(variable_key(snapshot, snapshot.holder(edge), edge));
}

}  // namespace unpin
