#include "analysis/diagnosis/trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/diagnosis/ranker.h"
#include "base/text.h"

namespace unpin {
namespace {

constexpr size_t kLongestShown = 24;

bool is_marked(const RetentionGraph& retention, const Link& link, const Cut& marked) {
  return std::ranges::any_of(marked,
                             [&](EdgeClassId id) { return retention.classes().is_in(link, id); });
}

/// A tensor stands for its storage.
bool is_hidden(const Snapshot& snapshot, const Region& region, const Link& link) {
  const Tensor* tensor = snapshot.tensor(region.nodes[link.from]);
  return tensor != nullptr && tensor->storage == region.nodes[link.to];
}

void leave_out_middle(std::vector<Hop>& hops) {
  if (hops.size() <= kLongestShown) return;
  std::vector<Hop> kept;
  for (size_t index = 0; index < hops.size(); ++index) {
    const bool near_an_end = index < kLongestShown / 3 || hops.size() - index <= kLongestShown / 3;
    const bool first_cut = hops[index].is_cut && std::ranges::none_of(kept, &Hop::is_cut);
    if (near_an_end || first_cut) {
      kept.push_back(hops[index]);
    } else {
      kept.back().skipped += hops[index].repeats;
      kept.back().to = hops[index].to;
    }
  }
  hops = std::move(kept);
}

std::vector<Hop> hops_of(const RetentionGraph& retention, const Region& region,
                         std::span<const Arc> arcs, NodeId start, const Cut& marked) {
  const Snapshot& snapshot = retention.snapshot();
  std::vector<Hop> hops;
  for (const Arc& arc : arcs) {
    const Link& link = region.links[arc.link];
    const NodeId to = snapshot.shown(region.nodes[arc.to]);
    if (snapshot.label(link.edge).kind == LabelKind::Through) {
      // The insides of a context or a memoryview go by the object that they are in.
      if (!hops.empty() && snapshot.shape(region.nodes[arc.from]) == Shape::Cell)
        hops.back().to = to;
    } else if (!is_hidden(snapshot, region, link)) {
      hops.push_back({.from = hops.empty() ? start : hops.back().to,
                      .to = to,
                      .edge = link.edge,
                      .is_cut = is_marked(retention, link, marked)});
    }
  }
  std::vector<Hop> folded;
  for (const Hop& hop : hops) {
    const bool repeats =
        !folded.empty() && snapshot.label_of[folded.back().edge] == snapshot.label_of[hop.edge] &&
        folded.back().is_cut == hop.is_cut && !is_entry(snapshot.label(hop.edge).kind) &&
        class_name(snapshot, folded.back().from) == class_name(snapshot, hop.from);
    if (repeats) {
      ++folded.back().repeats;
      folded.back().to = hop.to;
    } else {
      folded.push_back(hop);
    }
  }
  leave_out_middle(folded);
  return folded;
}

/// The arcs of the tree that lead to `node`.
std::vector<Arc> tree_path(const HolderTree& tree, uint32_t node) {
  std::vector<Arc> path;
  for (; tree.parent[node] != kNone; node = tree.parent[node]) {
    path.push_back({tree.parent[node], node, tree.via[node]});
  }
  std::ranges::reverse(path);
  return path;
}

std::vector<Arc> shortest_loop(RetentionGraph& retention, const Region& region, const Cycle& cycle,
                               const Cut& marked) {
  const auto first_of = [&](const Cut& classes) {
    return std::ranges::find_if(cycle.arcs, [&](const Arc& arc) {
      return is_marked(retention, region.links[arc.link], classes);
    });
  };
  auto through = first_of(marked);
  if (through == cycle.arcs.end()) {
    const std::vector<Culprit> breaks = rank_cycle_breaks(retention, region, cycle);
    through = breaks.empty() ? cycle.arcs.begin() : first_of({breaks.front().edges});
  }
  std::vector<Arc> loop =
      shortest_path(region.size(), cycle.arcs, std::span(&through->to, 1), through->from)
          .value_or(std::vector<Arc>());
  loop.push_back(*through);
  return loop;
}

std::string step_along(const Snapshot& snapshot, EdgeId edge) {
  if (snapshot.label(edge).kind == LabelKind::Native)
    return fmt::format(" holds {}", class_name(snapshot, snapshot.target[edge]));
  const std::string text = describe_edge(snapshot, edge);
  return text.starts_with('.') || text.starts_with('[') ? text : " " + text;
}

std::string name_of_start(const Snapshot& snapshot, const Region& region, uint32_t index) {
  const NodeId start = snapshot.shown(region.nodes[index]);
  const Shape shape = snapshot.shape(start);
  if (shape == Shape::Module) return std::string(scope_name(snapshot, snapshot.scope(start)));
  if (has_unseen_owner(region.rooting[index]) && snapshot.owners[start] != 0) {
    return fmt::format("<{}> → {}",
                       region.rooting[index] == Rooting::Lost ? "leaked count" : "native code",
                       class_name(snapshot, start));
  }
  // Describing a container counts its entries, and each of them may ask for this.
  const bool is_container =
      shape == Shape::List || shape == Shape::Tuple || shape == Shape::Dict || shape == Shape::Set;
  return fmt::format("<{}>", is_container ? std::string(class_name(snapshot, start))
                                          : describe_node(snapshot, start));
}

}  // namespace

uint32_t shown_for(const Snapshot& snapshot, const Simulation& simulation, uint32_t node) {
  uint32_t shown = node;
  for (uint32_t part = node;
       simulation.tree.parent[part] != kNone && simulation.tree.cycle_of[part] == kNone;) {
    const Link& link = simulation.region.links[simulation.tree.via[part]];
    if (!is_within_tensor(snapshot, simulation.region.nodes[link.from], link.edge)) break;
    part = simulation.tree.parent[part];
    const Tensor* tensor = snapshot.tensor(simulation.region.nodes[part]);
    if (tensor != nullptr && tensor->storage == simulation.region.nodes[node]) shown = part;
  }
  return shown;
}

Trace trace_to(RetentionGraph& retention, const Simulation& simulation, uint32_t node,
               const Cut& marked) {
  node = shown_for(retention.snapshot(), simulation, node);
  const Region& region = simulation.region;
  std::vector<Arc> path = tree_path(simulation.tree, node);
  uint32_t start = path.empty() ? node : path.front().from;
  Trace trace;
  std::vector<Arc> loop;
  if (const uint32_t cycle = simulation.tree.cycle_of[start]; cycle != kNone) {
    trace.from = Trace::From::Cycle;
    loop = shortest_loop(retention, region, simulation.tree.cycles[cycle], marked);
    std::vector<uint32_t> members;
    members.reserve(loop.size());
    for (const Arc& arc : loop) members.push_back(arc.from);
    path = shortest_path(region.size(), simulation.tree.dead_arcs, members, node).value_or(path);
    start = path.empty() ? node : path.front().from;
    std::ranges::rotate(loop, std::ranges::find(loop, start, &Arc::from));
  } else if (has_unseen_owner(region.rooting[start])) {
    trace.from = Trace::From::NativeCode;
  }
  trace.start = retention.snapshot().shown(region.nodes[start]);
  trace.cycle = hops_of(retention, region, loop, trace.start, marked);
  trace.path = hops_of(retention, region, path, trace.start, marked);
  return trace;
}

std::string expression_for(const Snapshot& snapshot, const Simulation& simulation, uint32_t node) {
  node = shown_for(snapshot, simulation, node);
  // From the end, in parts. A run of one operation is a single part, however long.
  constexpr size_t kMostWalked = 10'000;
  std::vector<std::string> parts;
  std::string_view operation;
  uint64_t run = 0;
  for (size_t walked = 0; simulation.tree.parent[node] != kNone && parts.size() < kLongestShown &&
                          walked < kMostWalked;
       ++walked, node = simulation.tree.parent[node]) {
    const Link& link = simulation.region.links[simulation.tree.via[node]];
    const Label& label = snapshot.label(link.edge);
    if (label.kind == LabelKind::Through || is_hidden(snapshot, simulation.region, link)) continue;
    const NodeId to = simulation.region.nodes[node];
    if (snapshot.shape(to) == Shape::Backward) {
      run = operation == class_name(snapshot, to) ? run + 1 : 1;
      if (run == 1) parts.emplace_back();
      operation = class_name(snapshot, to);
      parts.back() = fmt::format(" → {}{}", operation, run == 1 ? "" : " × " + format_count(run));
      if (snapshot.strings[label.name] == "next_functions") continue;
    }
    operation = {};
    parts.push_back(simulation.tree.parent[node] != link.from ? " → weak-keyed value"
                                                              : step_along(snapshot, link.edge));
  }
  parts.push_back(simulation.tree.parent[node] != kNone
                      ? "…"
                      : name_of_start(snapshot, simulation.region, node));
  return fmt::format("{}", fmt::join(parts.rbegin(), parts.rend(), ""));
}

}  // namespace unpin
