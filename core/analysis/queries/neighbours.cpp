#include "analysis/queries/neighbours.h"

#include <absl/container/flat_hash_map.h>

#include <map>
#include <tuple>

namespace unpin {
namespace {

bool is_through(const Snapshot& snapshot, EdgeId edge) {
  return snapshot.label(edge).kind == LabelKind::Through;
}

/// The links of a shortest way from the end of the hop's first edge to the end of the hop.
std::optional<std::vector<EdgeId>> rest_of(const RetentionGraph& retention, const Hop& hop,
                                           bool same_name) {
  const Snapshot& snapshot = retention.snapshot();
  const Region& region = retention.as_captured().region;
  std::vector<uint32_t> queue{region.index_of(snapshot.target[hop.edge])};
  absl::flat_hash_map<uint32_t, uint32_t> via{{queue.front(), kNone}};
  for (size_t next = 0; next < queue.size(); ++next) {
    uint32_t node = queue[next];
    if (snapshot.shown(region.nodes[node]) == hop.to) {
      std::vector<EdgeId> edges;
      for (; via[node] != kNone; node = region.links[via[node]].from)
        edges.push_back(region.links[via[node]].edge);
      std::ranges::reverse(edges);
      return edges;
    }
    for (const uint32_t index : region.out[node]) {
      const Link& link = region.links[index];
      const bool fits = !same_name || is_through(snapshot, link.edge) ||
                        snapshot.label_of[link.edge] == snapshot.label_of[hop.edge];
      if (fits && via.try_emplace(link.to, index).second) queue.push_back(link.to);
    }
  }
  return std::nullopt;
}

}  // namespace

bool covers(const RetentionGraph& retention, NodeId node) {
  return std::ranges::binary_search(retention.as_captured().region.nodes, node);
}

EdgeClassId class_of_edge(const RetentionGraph& retention, EdgeId edge, EdgeClassId Link::* which) {
  const std::vector<Link>& links = retention.as_captured().region.links;
  const auto link = std::ranges::lower_bound(links, edge, {}, &Link::edge);
  return link != links.end() && link->edge == edge ? (*link).*which : EdgeClassId::None;
}

Hop hop_along(const Snapshot& snapshot, EdgeId edge) {
  return {.from = snapshot.unfolded(snapshot.holder(edge)),
          .to = snapshot.shown(snapshot.target[edge]),
          .edge = edge};
}

std::vector<Hop> spell_out(const RetentionGraph& retention, const Hop& hop) {
  const Snapshot& snapshot = retention.snapshot();
  if (!covers(retention, snapshot.target[hop.edge])) return {};
  std::optional<std::vector<EdgeId>> rest = rest_of(retention, hop, hop.skipped == 0);
  if (!rest) rest = rest_of(retention, hop, false);
  if (!rest) return {};
  rest->insert(rest->begin(), hop.edge);
  std::vector<Hop> hops;
  for (const EdgeId edge : *rest) {
    if (is_through(snapshot, edge)) continue;
    hops.push_back({.from = hops.empty() ? hop.from : hops.back().to,
                    .to = snapshot.shown(snapshot.target[edge]),
                    .edge = edge});
  }
  if (!hops.empty()) hops.back().to = hop.to;
  return hops;
}

std::vector<EdgeId> entries_like(const RetentionGraph& retention, const Hop& entry) {
  const Snapshot& snapshot = retention.snapshot();
  const Region& region = retention.as_captured().region;
  const EdgeClassId wanted = class_of_edge(retention, entry.edge);
  if (wanted == EdgeClassId::None || !is_entry(snapshot.label(entry.edge).kind)) return {};
  std::vector<EdgeId> edges;
  for (const uint32_t index : region.out[region.index_of(snapshot.holder(entry.edge))]) {
    const Link& link = region.links[index];
    const NodeId to = region.nodes[link.to];
    if (link.edge_class == wanted && to != entry.to &&
        snapshot.class_of[to] == snapshot.class_of[entry.to]) {
      edges.push_back(link.edge);
    }
  }
  return edges;
}

std::optional<Hop> step_like(const RetentionGraph& retention, NodeId node, const Hop& model) {
  const Snapshot& snapshot = retention.snapshot();
  const Region& region = retention.as_captured().region;
  if (!covers(retention, node)) return std::nullopt;
  std::vector<uint32_t> parts{region.index_of(node)};
  for (size_t next = 0; next < parts.size(); ++next) {
    for (const uint32_t index : region.out[parts[next]]) {
      const Link& link = region.links[index];
      const NodeId to = snapshot.shown(region.nodes[link.to]);
      if (snapshot.label_of[link.edge] == snapshot.label_of[model.edge] &&
          snapshot.class_of[to] == snapshot.class_of[model.to]) {
        return Hop{.from = node, .to = to, .edge = link.edge};
      }
      if (is_through(snapshot, link.edge) && to == node &&
          std::ranges::find(parts, link.to) == parts.end()) {
        parts.push_back(link.to);
      }
    }
  }
  return std::nullopt;
}

std::vector<std::vector<EdgeId>> edges_into(const Snapshot& snapshot, NodeId node) {
  // A cell stands for its content.
  std::vector<bool> is_subject(snapshot.node_count());
  is_subject[raw(node)] = true;
  for (const EdgeId edge : snapshot.target.ids()) {
    if (snapshot.target[edge] == node && is_through(snapshot, edge)) {
      const NodeId holder = snapshot.holder(edge);
      if (snapshot.shape(holder) == Shape::Cell) is_subject[raw(holder)] = true;
    }
  }
  std::map<std::tuple<bool, ClassId, ScopeId, LabelId>, std::vector<EdgeId>> groups;
  for (const EdgeId edge : snapshot.target.ids()) {
    if (!is_subject[raw(snapshot.target[edge])]) continue;
    const bool is_weak = !snapshot.holds(edge);
    // A scanned word that holds nothing is as likely stale as borrowed.
    if (is_weak && snapshot.label(edge).flags.has(LabelFlag::Inferred)) continue;
    const NodeId holder = snapshot.unfolded(snapshot.holder(edge));
    if (snapshot.shape(holder) == Shape::Cell) continue;
    groups[{is_weak, snapshot.class_of[holder], snapshot.scope(holder), snapshot.label_of[edge]}]
        .push_back(edge);
  }
  std::vector<std::vector<EdgeId>> sorted;
  sorted.reserve(groups.size());
  for (auto& [key, edges] : groups) sorted.push_back(std::move(edges));
  return sorted;
}

}  // namespace unpin
