#include <fmt/format.h>

#include <map>

#include "analysis/peak/finders.h"
#include "base/text.h"

namespace unpin {
namespace {

/// The statement that stored a view: in a running frame, the last one before its line.
std::vector<Location> sites_of_view(const PeakMoment& peak, const Link& link) {
  std::vector<Location> sites = peak.retention.source_facts(link.edge_class).sites;
  const StackId running = peak.snapshot.stack_of(peak.region.nodes[link.from]);
  if (running != StackId::None) {
    const uint32_t line = peak.snapshot.stacks[running].line;
    std::ranges::stable_sort(sites, {}, [&](const Location& site) { return line - 1 - site.line; });
  }
  sites.resize(std::min<size_t>(sites.size(), 1));
  return sites;
}

/// Adds to `waste` the edges by which a view holds its buffer.
void cut_view(const PeakMoment& peak, uint32_t view, Waste& waste) {
  const NodeId node = peak.region.nodes[view];
  for (const Link* link : peak.links_from(node)) {
    if (is_within_tensor(peak.snapshot, node, link->edge)) waste.cut.push_back(link->edge);
  }
}

Waste for_view(const PeakMoment& peak, const Link& link) {
  const Snapshot& snapshot = peak.snapshot;
  const NodeId view = peak.region.nodes[link.to];
  Waste waste{.kind = WasteKind::ViewedBase, .edge = peak.edge_of(link)};
  waste.edge.source.sites = sites_of_view(peak, link);
  waste.advice = fmt::format(
      "{} is a view of {} that keeps all {} of its base. Store a copy instead.",
      waste.edge.edges.noun, format_bytes(snapshot.element_bytes(*snapshot.tensor(view))),
      format_bytes(buffer_behind(snapshot, view)->bytes));
  const StackId running = snapshot.stack_of(peak.region.nodes[link.from]);
  const uint32_t stored = waste.edge.source.sites.empty() ? 0 : waste.edge.source.sites[0].line;
  const StackFrame frame = running == StackId::None ? StackFrame() : snapshot.stacks[running];
  waste.time_for = [&rounds = peak.rounds, frame, stored, known = std::pair(kNone, 0U)](
                       uint32_t block, uint32_t youngest) mutable {
    if (frame.scope == ScopeId::None || stored == 0) return rounds.end_of_round(block);
    if (std::exchange(known.first, youngest) == youngest) return known.second;
    const uint32_t since = rounds.idle_since(frame.scope, stored, frame.line);
    return known.second = since > youngest ? since : rounds.end_of_statement(youngest, frame.scope);
  };
  return waste;
}

}  // namespace

void find_small_views(const PeakMoment& peak, Wastes& found) {
  constexpr uint64_t kSmallShare = 4;
  const Snapshot& snapshot = peak.snapshot;
  std::map<EdgeClassId, Waste> by_class;
  std::map<std::pair<EdgeClassId, NodeId>, uint64_t> viewed;
  std::vector<const Link*> links;
  for (const Link& link : peak.region.links) {
    const Tensor* view = snapshot.tensor(peak.region.nodes[link.to]);
    if (view == nullptr || view->rank == kNone || peak.block_of(view->storage) == kNone ||
        link.edge_class == EdgeClassId::None)
      continue;
    const EdgeClass& edges = peak.retention.classes()[link.edge_class];
    if (!edges.cuttable || edges.part) continue;
    viewed[{link.edge_class, view->storage}] += snapshot.element_bytes(*view);
    links.push_back(&link);
  }
  for (const Link* link : links) {
    const NodeId buffer = snapshot.tensor(peak.region.nodes[link->to])->storage;
    const uint64_t bytes = viewed[{link->edge_class, buffer}];
    if (bytes > snapshot.buffer(buffer)->bytes / kSmallShare) continue;
    const auto [entry, is_new] = by_class.try_emplace(link->edge_class);
    if (is_new) entry->second = for_view(peak, *link);
    cut_view(peak, link->to, entry->second);
    entry->second.kept_bytes = std::max(entry->second.kept_bytes, bytes);
  }
  for (auto& [id, waste] : by_class) found.push_back(std::move(waste));
}

}  // namespace unpin
