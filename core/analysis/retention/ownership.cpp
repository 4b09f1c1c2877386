#include "analysis/retention/ownership.h"

#include "base/huge_pages.h"
#include "base/parallel.h"
#include "snapshot/reach.h"

namespace unpin {
namespace {

// Too many edges make a root as well: one of them is then false, and may hide a real owner.
Rooting rooting_of(const Snapshot& snapshot, NodeId node, uint32_t edges) {
  if (snapshot.has(node, NodeFlag::Root)) return Rooting::Anchor;
  if (snapshot.has(node, NodeFlag::Lost)) return Rooting::Lost;
  return edges == 0 || edges != snapshot.owners[node] ? Rooting::Unexplained : Rooting::None;
}

}  // namespace

Counting::Counting(const Snapshot& snapshot) {
  // With room for two more, Ownership can make its table of starts out of this one.
  reserve_in_huge_pages(edges_in.values(), snapshot.node_count() + size_t{2});
  edges_in.values().resize(snapshot.node_count());
  for (const EdgeId edge : snapshot.target.ids())
    edges_in[snapshot.target[edge]] += uint32_t{snapshot.holds(edge)};
  fill_in_huge_pages(rooting.values(), snapshot.node_count());
  for (const NodeId node : snapshot.nodes())
    rooting[node] = rooting_of(snapshot, node, edges_in[node]);
}

Ownership::Ownership(const Snapshot& snapshot) : snapshot_(snapshot) {
  Counting counting(snapshot);
  rooting_ = std::move(counting.rooting);
  starts_ = std::move(counting.edges_in.values());
  starts_.insert(starts_.begin(), 2, 0);
  uint32_t total = 0;
  for (const NodeId node : snapshot.nodes()) {
    uint32_t& edges = starts_[raw(node) + size_t{2}];
    edges = total += rooting_[node] == Rooting::Anchor ? 0 : edges;
  }
  in_parallel(2, [&](size_t job) { job == 0 ? list_references() : find_possibly_dead(); });
}

void Ownership::list_references() {
  // Not zeroed first: this is the largest table of an analysis.
  const size_t bytes = (starts_.back() + size_t{1}) * sizeof(Reference);
  references_ = ZeroPages(bytes);
  auto* references = references_.data<Reference>();
  prefer_huge_pages(references, bytes);
  for (const NodeId node : snapshot_.nodes()) {
    for (const EdgeId edge : snapshot_.edges(node)) {
      if (counts(edge)) references[starts_[raw(snapshot_.target[edge]) + 1]++] = {node, edge};
    }
  }
}

void Ownership::find_possibly_dead() {
  const Column<NodeId, uint8_t> reached =
      reached_from(snapshot_, Strength::Strong, [&](NodeId node) {
        return rooting_[node] == Rooting::Anchor || rooting_[node] == Rooting::Unexplained;
      });
  for (const NodeId node : snapshot_.nodes()) {
    if (reached[node] == 0) possibly_dead_.push_back(node);
  }
  fill_in_huge_pages(index_in_region_.values(), snapshot_.node_count(), kNone);
}

NodeId Ownership::living_key(EdgeId edge) const {
  const NodeId key = snapshot_.key_of(edge);
  if (key == NodeId::None || snapshot_.label(edge).strength == Strength::WhileKeyLives) return key;
  const Shape shape = snapshot_.shape(key);
  return is_plain_value(shape) || shape == Shape::Bytes || shape == Shape::WeakRef ? NodeId::None
                                                                                   : key;
}

/// Ascending, and marked in `index_in_region_`.
std::vector<NodeId> Ownership::with_holders(std::span<const NodeId> targets) {
  std::vector<NodeId> nodes;
  const auto include = [&](NodeId node) {
    if (node == NodeId::None || index_in_region_[node] != kNone) return;
    index_in_region_[node] = 0;
    nodes.push_back(node);
  };
  for (const NodeId target : targets) include(target);
  for (size_t next = 0; next < nodes.size();) {
    for (const auto& [holder, edge] : references_to(nodes[next++])) {
      include(holder);
      include(living_key(edge));
    }
  }
  if (nodes.size() < snapshot_.node_count() / kSortingCost) {
    std::ranges::sort(nodes);
    return nodes;
  }
  nodes.clear();
  for (const NodeId node : snapshot_.nodes()) {
    if (index_in_region_[node] != kNone) nodes.push_back(node);
  }
  return nodes;
}

// The holders' own edges are in order already, but a holder can have millions that lead elsewhere.
std::vector<Link> Ownership::links_among(std::span<const NodeId> nodes) const {
  uint64_t incoming = 0, outgoing = 0;
  for (const NodeId node : nodes) {
    incoming += references_to(node).size();
    outgoing += snapshot_.edges(node).size();
  }
  std::vector<Link> links;
  reserve_in_huge_pages(links, incoming);
  const auto add = [&](NodeId holder, EdgeId edge) {
    const NodeId key = living_key(edge);
    links.push_back({index_in_region_[holder], index_in_region_[snapshot_.target[edge]], edge,
                     key == NodeId::None ? kNone : index_in_region_[key]});
  };
  if (incoming < outgoing / kSortingCost) {
    for (const NodeId node : nodes) {
      for (const auto& [holder, edge] : references_to(node)) add(holder, edge);
    }
    std::ranges::sort(links, {}, &Link::edge);
    return links;
  }
  for (const NodeId holder : nodes) {
    for (const EdgeId edge : snapshot_.edges(holder)) {
      if (index_in_region_[snapshot_.target[edge]] != kNone && counts(edge)) add(holder, edge);
    }
  }
  return links;
}

Region Ownership::region_of(std::span<const NodeId> targets) {
  Region region{.nodes = with_holders(targets)};
  region.rooting.reserve(region.size());
  for (uint32_t index = 0; index < region.size(); ++index) {
    index_in_region_[region.nodes[index]] = index;
    region.rooting.push_back(rooting(region.nodes[index]));
  }
  region.links = links_among(region.nodes);
  for (const NodeId node : region.nodes) index_in_region_[node] = kNone;
  region.build_indexes();
  return region;
}

}  // namespace unpin
