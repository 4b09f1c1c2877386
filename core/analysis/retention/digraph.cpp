#include "analysis/retention/digraph.h"

#include <algorithm>

namespace unpin {

Buckets arcs_by_source(size_t nodes, std::span<const Arc> arcs) {
  return {nodes, arcs.size(), [&](uint32_t arc) { return arcs[arc].from; }};
}

// Tarjan's algorithm, with its own stack.
std::vector<uint32_t> strong_components(size_t nodes, std::span<const Arc> arcs) {
  struct Visit {
    uint32_t node;
    uint32_t next_arc;
    uint32_t lowest;
  };
  const Buckets out = arcs_by_source(nodes, arcs);
  std::vector<uint32_t> component(nodes, kNone);
  std::vector<uint32_t> number(nodes, kNone);
  std::vector<uint32_t> open;
  std::vector<Visit> visits;
  uint32_t numbered = 0;
  uint32_t components = 0;
  const auto enter = [&](uint32_t node) {
    number[node] = numbered++;
    open.push_back(node);
    visits.push_back({node, 0, number[node]});
  };
  for (uint32_t start = 0; start < nodes; ++start) {
    if (number[start] == kNone) enter(start);
    while (!visits.empty()) {
      Visit& visit = visits.back();
      if (visit.next_arc < out[visit.node].size()) {
        const uint32_t next = arcs[out[visit.node][visit.next_arc++]].to;
        if (number[next] == kNone) {
          enter(next);
        } else if (component[next] == kNone) {
          visit.lowest = std::min(visit.lowest, number[next]);
        }
        continue;
      }
      const Visit done = visit;
      visits.pop_back();
      if (done.lowest != number[done.node]) {
        visits.back().lowest = std::min(visits.back().lowest, done.lowest);
        continue;
      }
      for (; component[done.node] == kNone; open.pop_back()) component[open.back()] = components;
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
