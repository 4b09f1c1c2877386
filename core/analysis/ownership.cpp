#include "analysis/ownership.h"

#include "base/huge_pages.h"

namespace unpin {

Ownership::Ownership(const Snapshot& snapshot)
    : snapshot_(snapshot), index_in_region_(snapshot.node_count(), kNone) {
  reserve_in_huge_pages(starts_, snapshot.node_count() + size_t{2});
  starts_.resize(snapshot.node_count() + size_t{2});
  const auto counts = [&](EdgeId edge) {
    return snapshot.holds(edge) && !snapshot.has(snapshot.target[edge], NodeFlag::Root);
  };
  for (const EdgeId edge : snapshot.target.ids()) {
    if (counts(edge)) ++starts_[raw(snapshot.target[edge]) + size_t{2}];
  }
  for (size_t index = 2; index < starts_.size(); ++index) starts_[index] += starts_[index - 1];
  reserve_in_huge_pages(references_, starts_.back());
  references_.resize(starts_.back());
  for (const NodeId node : snapshot.nodes()) {
    for (const EdgeId edge : snapshot.edges(node)) {
      if (counts(edge)) references_[starts_[raw(snapshot.target[edge]) + 1]++] = {node, edge};
    }
  }
}

// Too many edges make a root as well: one of them is then false, and may hide a real owner.
Rooting Ownership::rooting(NodeId node) const {
  if (snapshot_.has(node, NodeFlag::Root)) return Rooting::Anchor;
  if (snapshot_.has(node, NodeFlag::Lost)) return Rooting::Lost;
  const size_t edges = references_to(node).size();
  return edges == 0 || edges != snapshot_.owners[node] ? Rooting::Unexplained : Rooting::None;
}

std::vector<NodeId> Ownership::possibly_dead() const {
  // One sweep in id order reads the columns front to back; only edges that point back need a stack.
  std::vector<bool> reached(snapshot_.node_count());
  std::vector<NodeId> pending;
  for (const NodeId front : snapshot_.nodes()) {
    if (!reached[raw(front)] &&
        (rooting(front) == Rooting::None || rooting(front) == Rooting::Lost))
      continue;
    reached[raw(front)] = true;
    for (pending.push_back(front); !pending.empty();) {
      const NodeId node = pending.back();
      pending.pop_back();
      for (const EdgeId edge : snapshot_.edges(node)) {
        const NodeId target = snapshot_.target[edge];
        if (reached[raw(target)] || snapshot_.label(edge).strength != Strength::Strong) continue;
        reached[raw(target)] = true;
        if (target < front) pending.push_back(target);
      }
    }
  }
  for (const NodeId node : snapshot_.nodes()) {
    if (!reached[raw(node)]) pending.push_back(node);
  }
  return pending;
}

NodeId Ownership::living_key(EdgeId edge) const {
  const NodeId key = snapshot_.key_of(edge);
  if (key == NodeId::None || snapshot_.label(edge).strength == Strength::WhileKeyLives) return key;
  const Shape shape = snapshot_.shape(key);
  return is_plain_value(shape) || shape == Shape::Bytes || shape == Shape::WeakRef ? NodeId::None
                                                                                   : key;
}

Region Ownership::region_of(std::span<const NodeId> targets) {
  Region region;
  const auto include = [&](NodeId node) {
    if (node == NodeId::None || index_in_region_[node] != kNone) return;
    index_in_region_[node] = 0;
    region.nodes.push_back(node);
  };
  for (const NodeId target : targets) include(target);
  for (size_t next = 0; next < region.nodes.size();) {
    const NodeId node = region.nodes[next++];
    for (const auto& [holder, edge] : references_to(node)) {
      const NodeId key = living_key(edge);
      include(holder);
      include(key);
      region.links.push_back({raw(holder), raw(node), edge, raw(key)});
    }
  }

  std::ranges::sort(region.nodes);
  std::ranges::sort(region.links, {}, &Link::edge);
  for (uint32_t index = 0; index < region.size(); ++index) {
    index_in_region_[region.nodes[index]] = index;
    region.rooting.push_back(rooting(region.nodes[index]));
  }
  for (Link& link : region.links) {
    for (uint32_t* end : {&link.from, &link.to, &link.key}) {
      if (*end != kNone) *end = index_in_region_[NodeId{*end}];
    }
  }
  for (const NodeId node : region.nodes) index_in_region_[node] = kNone;

  const auto links_by = [&](uint32_t Link::* end) {
    return Buckets(region.size(), region.links.size(),
                   [&](uint32_t link) { return region.links[link].*end; });
  };
  region.out = links_by(&Link::from);
  region.in = links_by(&Link::to);
  region.keyed = links_by(&Link::key);
  return region;
}

}  // namespace unpin
