#include "analysis/gpu/device_holders.h"

#include <absl/container/flat_hash_set.h>

#include <map>

#include "analysis/retention/describe.h"

namespace unpin {
namespace {

/// A result is often a tuple or a dict with the tensor in it.
bool has_grad_fn(const Snapshot& snapshot, NodeId node) {
  const auto has_own = [&](NodeId tensor) {
    return snapshot.shape(tensor) == Shape::Tensor &&
           snapshot.follow(tensor, "grad_fn") != NodeId::None;
  };
  if (has_own(node)) return true;
  for (const EdgeId edge : snapshot.edges(node)) {
    if (is_entry(snapshot.label(edge).kind) && has_own(snapshot.target[edge])) return true;
  }
  return false;
}

using Held = absl::flat_hash_set<uint32_t>;

/// The values in `node` that lead to the buffers, if it is a container.
Held entries_of(const Snapshot& snapshot, const Region& region, uint32_t node) {
  Held entries;
  for (const uint32_t index : region.out[node]) {
    const Link& link = region.links[index];
    const LabelKind kind = snapshot.label(link.edge).kind;
    if (kind == LabelKind::Item || kind == LabelKind::Element || kind == LabelKind::Value)
      entries.insert(link.to);
    // A variable that a closure shares leads to a cell.
    if (snapshot.shape(region.nodes[node]) == Shape::Cell &&
        snapshot.shape(region.nodes[link.to]) != Shape::Cell)
      return entries_of(snapshot, region, link.to);
  }
  return entries;
}

void count_repeats(RetentionGraph& retention, const Region& region, EdgeClassId id,
                   DeviceHolder& holder) {
  const Snapshot& snapshot = retention.snapshot();
  Held held;
  for (const Link& link : region.links) {
    if (link.edge_class == id) held.insert(link.to);
  }
  const EdgeClass& edges = retention.classes()[id];
  holder.are_entries = edges.kind == LabelKind::Item && !edges.native;
  if (holder.are_entries) {
    holder.label = edges.container.label;
  } else if (held.size() == 1) {
    Held entries = entries_of(snapshot, region, *held.begin());
    holder.are_entries = !entries.empty();
    if (holder.are_entries) held = std::move(entries);
  }
  holder.repeats = held.size();
  holder.with_grad_fn = std::ranges::count_if(held, [&](uint32_t node) {
    return has_grad_fn(snapshot, snapshot.shown(region.nodes[node]));
  });
}

bool are_alike(const Snapshot& snapshot, const DeviceHolder& holder) {
  std::map<uint64_t, uint64_t> counts;
  for (const NodeId node : holder.buffers) ++counts[snapshot.buffer(node)->bytes];
  return holder.repeats != 0 && std::ranges::all_of(counts, [&](const auto& size_and_count) {
           return size_and_count.second % holder.repeats == 0;
         });
}

/// For buffers on whose way no edge can be cut.
std::string name_without_edges(const RetentionGraph& retention, const HolderGroup& group) {
  if (group.life == Life::Lost) return "a leaked reference count";
  const Simulation& simulation = retention.as_captured();
  const std::string way = expression_for(retention.snapshot(), simulation,
                                         simulation.region.index_of(group.targets.front()));
  return group.targets.size() == 1 ? way : way + " and the like";
}

DeviceHolder describe(RetentionGraph& retention, HolderGroup group) {
  const Snapshot& snapshot = retention.snapshot();
  DeviceHolder holder{.kind = kind_of(group.life), .bytes = buffer_bytes(snapshot, group.targets)};
  const Region region = retention.region_of(group.targets);
  if (group.culprits.empty()) {
    holder.label = name_without_edges(retention, group);
  } else {
    const EdgeClassId first = group.culprits.front().edges;
    holder.edges = first;
    holder.label = retention.classes()[first].label;
    if (!is_rooted(group.life)) {
      const Simulation simulation = retention.simulate_cut(region, {});
      holder.repeats = std::ranges::count_if(simulation.tree.cycles, &Cycle::is_outermost);
    } else {
      count_repeats(retention, region, first, holder);
    }
    for (const Culprit& other : std::span(group.culprits).subspan(1))
      holder.label += " and " + retention.classes()[other.edges].label;
  }
  holder.buffers = std::move(group.targets);
  holder.are_alike = are_alike(snapshot, holder);
  return holder;
}

}  // namespace

std::vector<DeviceHolder> rank_holders(RetentionGraph& retention, std::span<const NodeId> buffers,
                                       size_t limit) {
  if (limit == 0 || buffers.empty()) return {};
  std::vector<HolderGroup> groups = group_by_holders(retention, buffers);
  std::vector<std::pair<uint64_t, size_t>> order;
  order.reserve(groups.size());
  for (const HolderGroup& group : groups)
    order.emplace_back(~buffer_bytes(retention.snapshot(), group.targets), order.size());
  std::ranges::sort(order);
  order.resize(std::min(limit, order.size()));
  std::vector<DeviceHolder> holders;
  holders.reserve(order.size());
  for (const auto& [bytes, index] : order)
    holders.push_back(describe(retention, std::move(groups[index])));
  return holders;
}

}  // namespace unpin
