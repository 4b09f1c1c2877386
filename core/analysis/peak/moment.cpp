#include "analysis/peak/finders.h"

namespace unpin {

PeakMoment::PeakMoment(RetentionGraph& retention)
    : retention(retention),
      snapshot(retention.snapshot()),
      timeline(*snapshot.timeline),
      region(retention.as_captured().region),
      rounds(snapshot) {
  for (uint32_t block = 0; block < timeline.size(); ++block) {
    const NodeId buffer = timeline.blocks[block].buffer;
    if (buffer != NodeId::None && timeline.is_live_now(block)) blocks_[buffer] = block;
  }
}

uint32_t PeakMoment::block_of(NodeId buffer) const {
  const auto found = blocks_.find(buffer);
  return found == blocks_.end() ? kNone : found->second;
}

Location PeakMoment::location(ScopeId scope, uint32_t line) const {
  return {std::string(snapshot.strings[snapshot.scopes[scope].file]), line};
}

FixEdge PeakMoment::edge_of(const Link& link) const {
  if (link.edge_class == EdgeClassId::None) return {.sample = link.edge};
  return {
      .edges = retention.classes()[link.edge_class], .sample = link.edge, .id = link.edge_class};
}

std::vector<const Link*> PeakMoment::links_from(NodeId node) const {
  std::vector<const Link*> links;
  const uint32_t index = region.index_of(node);
  if (index == region.size() || region.nodes[index] != node) return links;
  for (const uint32_t link : region.out[index]) links.push_back(&region.links[link]);
  for (size_t next = 0, own = links.size(); next < own; ++next) {
    if (!snapshot.has(region.nodes[links[next]->to], NodeFlag::Folded)) continue;
    for (const uint32_t link : region.out[links[next]->to]) links.push_back(&region.links[link]);
  }
  return links;
}

const Link* PeakMoment::naming_link(NodeId buffer) const {
  constexpr int kLongestWay = 100'000;
  const HolderTree& tree = retention.as_captured().tree;
  const Link* nearest = nullptr;
  uint32_t node = region.index_of(buffer);
  for (int steps = 0; tree.via[node] != kNone && steps < kLongestWay; ++steps) {
    const Link& link = region.links[tree.via[node]];
    node = tree.parent[node];
    if (link.edge_class == EdgeClassId::None) continue;
    const EdgeClass& edges = retention.classes()[link.edge_class];
    const bool is_gradient = snapshot.shape(region.nodes[link.from]) == Shape::Tensor &&
                             snapshot.strings[edges.name] == "grad";
    if (is_gradient) return &link;
    if (!edges.cuttable || edges.part) continue;
    if (edges.origin == Origin::User) return &link;
    if (nearest == nullptr) nearest = &link;
  }
  return nearest;
}

bool PeakMoment::is_held_by_graph(NodeId buffer) const {
  const HolderTree& tree = retention.as_captured().tree;
  const Link* named = naming_link(buffer);
  bool is_saved = false;
  uint32_t node = region.index_of(buffer);
  for (; !is_saved && tree.via[node] != kNone && &region.links[tree.via[node]] != named;
       node = tree.parent[node])
    is_saved = snapshot.shape(region.nodes[tree.parent[node]]) == Shape::Backward;
  return is_saved;
}

std::string PeakMoment::holder_of(NodeId buffer) const {
  const Link* named = naming_link(buffer);
  const bool is_saved = is_held_by_graph(buffer);
  if (named != nullptr)
    return retention.classes()[named->edge_class].label + (is_saved ? ".grad_fn" : "");
  if (is_saved) return "the autograd graph";
  if (is_dead_cycle(kind_of(retention.life(buffer)))) return "a dead cycle";
  return "the running operation";
}

std::vector<std::pair<EdgeId, NodeId>> saved_buffers(const PeakMoment& peak) {
  const Snapshot& snapshot = peak.snapshot;
  std::vector<std::pair<EdgeId, NodeId>> saved;
  for (const Link& link : peak.region.links) {
    if (snapshot.shape(snapshot.unfolded(peak.region.nodes[link.from])) != Shape::Backward)
      continue;
    const Buffer* buffer = buffer_behind(snapshot, peak.region.nodes[link.to]);
    if (buffer != nullptr && peak.block_of(buffer->node) != kNone)
      saved.emplace_back(link.edge, buffer->node);
  }
  return saved;
}

std::string_view to_string(WasteKind kind) {
  switch (kind) {
    case WasteKind::UnusedGraph: return "unused_graph";
    case WasteKind::StaleGradients: return "stale_gradients";
    case WasteKind::FailedAttempt: return "failed_attempt";
    case WasteKind::Unread: return "unread";
    case WasteKind::LastRound: return "last_round";
    case WasteKind::Original: return "original";
    case WasteKind::ViewedBase: return "viewed_base";
  }
  return {};
}

}  // namespace unpin
