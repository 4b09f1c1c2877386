#include "analysis/retention/digraph.h"

#include <algorithm>

namespace unpin {

Buckets arcs_by_source(size_t nodes, std::span<const Arc> arcs) {
  return {nodes, arcs.size(), [&](uint32_t arc) { return arcs[arc].from; }};
}

// Tarjan's algorithm, with its own stack. A large mesh is all cache misses, so an arc costs one
// load of a node, which is asked for as soon as the arc's source is entered.
std::vector<uint32_t> strong_components(size_t nodes, std::span<const Arc> arcs) {
  struct Node {
    uint32_t first_arc = 0;
    uint32_t number = 0;  // from 1 once it is entered, and kNone once it has a component
  };
  struct Visit {
    uint32_t node;
    uint32_t next_arc;
    uint32_t lowest;
  };
  std::vector<Node> graph;
  fill_in_huge_pages(graph, nodes + 1);
  for (const Arc& arc : arcs) ++graph[arc.from].first_arc;
  for (size_t node = 1; node <= nodes; ++node) graph[node].first_arc += graph[node - 1].first_arc;
  std::vector<uint32_t> targets;
  fill_in_huge_pages(targets, arcs.size());
  for (size_t arc = arcs.size(); arc-- > 0;)
    targets[--graph[arcs[arc].from].first_arc] = arcs[arc].to;

  std::vector<uint32_t> component(nodes, kNone);
  std::vector<uint32_t> open;
  std::vector<Visit> visits;
  reserve_in_huge_pages(open, nodes);
  reserve_in_huge_pages(visits, nodes);
  uint32_t numbered = 0;
  uint32_t components = 0;
  const auto enter = [&](uint32_t node) {
    graph[node].number = ++numbered;
    open.push_back(node);
    visits.push_back({node, graph[node].first_arc, numbered});
    for (uint32_t arc = graph[node].first_arc; arc < graph[node + 1].first_arc; ++arc)
      __builtin_prefetch(&graph[targets[arc]]);
  };
  for (uint32_t start = 0; start < nodes; ++start) {
    if (graph[start].number == 0) enter(start);
    while (!visits.empty()) {
      Visit& visit = visits.back();
      if (visit.next_arc < graph[visit.node + 1].first_arc) {
        const uint32_t next = targets[visit.next_arc++];
        if (graph[next].number == 0) {
          enter(next);
        } else {
          visit.lowest = std::min(visit.lowest, graph[next].number);
        }
        continue;
      }
      const Visit done = visit;
      visits.pop_back();
      if (done.lowest != graph[done.node].number) {
        visits.back().lowest = std::min(visits.back().lowest, done.lowest);
        continue;
      }
      for (; graph[done.node].number != kNone; open.pop_back()) {
        graph[open.back()].number = kNone;
        component[open.back()] = components;
      }
      ++components;
    }
  }
  return component;
}

std::optional<std::vector<Arc>> shortest_path(size_t nodes, std::span<const Arc> arcs,
                                              std::span<const uint32_t> sources, uint32_t goal) {
  constexpr uint32_t kSource = kNone - 1;
  const Buckets out = arcs_by_source(nodes, arcs);
  std::vector<uint32_t> via(nodes, kNone);
  std::vector<uint32_t> queue(sources.begin(), sources.end());
  for (const uint32_t source : sources) via[source] = kSource;
  for (size_t head = 0; head < queue.size() && via[goal] == kNone; ++head) {
    for (const uint32_t arc : out[queue[head]]) {
      if (via[arcs[arc].to] != kNone) continue;
      via[arcs[arc].to] = arc;
      queue.push_back(arcs[arc].to);
    }
  }
  if (via[goal] == kNone) return std::nullopt;
  std::vector<Arc> path;
  for (uint32_t node = goal; via[node] != kSource; node = path.back().from)
    path.push_back(arcs[via[node]]);
  std::ranges::reverse(path);
  return path;
}

}  // namespace unpin
