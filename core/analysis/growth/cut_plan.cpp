#include "analysis/growth/cut_plan.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <map>
#include "analysis/retention/generated_names.h"

namespace unpin {
namespace {

/// The way to cut one edge, and the object to do it on. Nothing if Python has no way.
std::optional<std::pair<std::string_view, NodeId>> way_to_cut(const Snapshot& snapshot,
                                                              const EdgeClass& edges, NodeId holder,
                                                              EdgeId edge) {
  const NodeId owner = snapshot.unfolded(holder);
  const bool is_dict = snapshot.shape(holder) == Shape::Dict && owner != holder;
  const auto with = [](std::string_view how, NodeId node) { return std::pair(how, node); };
  if (edges.native || !edges.traced.empty()) return std::nullopt;
  if (edges.finer == Finer::Children) return with("entries", holder);
  if (edges.is_entries() && snapshot.shape(owner) == Shape::Cache) return with("cache", owner);
  if (edges.kind == LabelKind::Key) return with("keys", holder);
  switch (snapshot.label(edge).kind) {
    case LabelKind::Attribute:
      if (snapshot.shape(owner) == Shape::Class) return with("class attribute", owner);
      return with(is_dict ? "name" : "attribute", holder);
    case LabelKind::Global: return with("name", holder);
    case LabelKind::Local: return with(is_dict ? "name" : "local", holder);
    case LabelKind::Capture:
      if (snapshot.shape(snapshot.target[edge]) != Shape::Cell) return std::nullopt;
      return with("cell", snapshot.target[edge]);
    case LabelKind::Default: return is_dict ? with("name", holder) : with("default", owner);
    case LabelKind::Item:
    case LabelKind::Element:
    case LabelKind::Key:
    case LabelKind::Value: return with("entries", holder);
    default: return std::nullopt;
  }
}

Cut classes_like(const RetentionGraph& retention, const Fix& fix) {
  Cut cut;
  const std::vector<FixEdge> edges = fix.all_edges();
  for (const EdgeClassId id : retention.classes().all().ids()) {
    const auto is_it = [&](const FixEdge& edge) {
      const auto common = edge.edges.numbered ? without_digits : without_addresses;
      return common(edge.edges.identity) == common(retention.classes()[id].identity);
    };
    if (std::ranges::any_of(edges, is_it)) cut.push_back(id);
  }
  return cut;
}

}  // namespace

CutPlan plan_cut(RetentionGraph& retention, const Fix& fix) {
  if (fix.edges.empty()) {
    return {.predicted_bytes = fix.frees_bytes,
            .obstacle = "A leaked count has no edge that Python could cut."};
  }
  const Snapshot& snapshot = retention.snapshot();
  const Region& region = retention.as_captured().region;
  const Cut cut = classes_like(retention, fix);
  const Outcome outcome = retention.outcome_of(cut);
  CutPlan plan{.collects = !outcome.after_collection.empty(),
               .predicted_bytes = buffer_bytes(snapshot, outcome.at_once) +
                                  buffer_bytes(snapshot, outcome.after_collection)};
  std::map<std::tuple<std::string_view, NodeId, StringId>, CutInstruction> orders;
  for (const Link& link : region.links) {
    const auto id = std::ranges::find_if(cut, [&](EdgeClassId each) {
      const bool takes_sibling = retention.classes()[each].kind != LabelKind::Key;
      return link.edge_class == each || link.finer_class == each ||
             (takes_sibling && retention.classes().is_in(link.edge_class, each));
    });
    if (id == cut.end()) continue;
    const EdgeClass& edges = retention.classes()[*id];
    const auto way = way_to_cut(snapshot, edges, region.nodes[link.from], link.edge);
    if (!way) {
      plan.obstacle = fmt::format("{} cannot be cut from Python.", edges.label);
      return plan;
    }
    const auto& [how, holder] = *way;
    const StringId name = edges.is_entries() ? StringId::Empty : snapshot.label(link.edge).name;
    const std::string_view scope = scope_name(snapshot, snapshot.scope(holder));
    CutInstruction& order =
        orders
            .try_emplace(
                {how, holder, name},
                CutInstruction{how, snapshot.address[holder], std::string(snapshot.strings[name]),
                               std::string(scope.substr(scope.rfind('.') + 1))})
            .first->second;
    if (how == "keys" || how == "default")
      order.targets.push_back(snapshot.address[region.nodes[link.to]]);
  }
  for (auto& [key, order] : orders) plan.orders.push_back(std::move(order));
  return plan;
}

uint64_t bytes_freed(const RetentionGraph& before, const CutPlan& plan, const Snapshot& after) {
  absl::flat_hash_set<std::pair<Address, uint64_t>> left;
  for (const Buffer& buffer : after.buffers) left.emplace(buffer.data, buffer.bytes);
  uint64_t bytes = 0;
  for (const Buffer& buffer : before.snapshot().buffers) {
    const bool was_garbage = plan.collects && before.life(buffer.node) == Life::Collectable;
    if (!was_garbage && !left.contains({buffer.data, buffer.bytes})) bytes += buffer.bytes;
  }
  return bytes;
}

}  // namespace unpin
