#include "analysis/diagnosis/finding.h"

#include <array>

namespace unpin {

std::string_view to_string(Confidence confidence) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"proven", "observed", "likely", "guess"});
  return kNames[raw(confidence)];
}

std::string_view to_string(Kind kind) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"cycle", "uncollectable", "retained", "refcount"});
  return kNames[raw(kind)];
}

std::string_view to_string(Verdict verdict) {
  constexpr auto kNames = std::to_array<std::string_view>({"leak", "suspect", "held"});
  return kNames[raw(verdict)];
}

Kind kind_of(Life life) {
  if (life == Life::Reachable) return Kind::Retained;
  if (life == Life::Lost) return Kind::Refcount;
  return life == Life::Uncollectable ? Kind::Uncollectable : Kind::Cycle;
}

std::vector<Location> Fix::sites() const {
  // Each edge's likeliest line comes before any edge's second.
  std::vector<Location> all = calls;
  for (size_t rank = 0, added = 1; added != 0; ++rank) {
    added = 0;
    for (const FixEdge& edge : edges) {
      if (rank >= edge.source.sites.size()) continue;
      ++added;
      if (std::ranges::find(all, edge.source.sites[rank]) == all.end())
        all.push_back(edge.source.sites[rank]);
    }
  }
  return all;
}

std::vector<std::string> Fix::labels() const {
  std::vector<std::string> all;
  all.reserve(edges.size());
  for (const FixEdge& edge : edges) all.push_back(edge.edges.label);
  return all;
}

std::vector<FixEdge> Fix::all_edges() const {
  std::vector<FixEdge> all = edges;
  all.insert(all.end(), replaced.begin(), replaced.end());
  return all;
}

const FixEdge* Finding::first_edge() const {
  return fixes.empty() || fixes.front().edges.empty() ? nullptr : &fixes.front().edges.front();
}

bool Finding::cuts_entries_of(std::string_view container) const {
  return !fixes.empty() && std::ranges::any_of(fixes.front().edges, [&](const FixEdge& edge) {
    return std::ranges::find(edge.containers, container) != edge.containers.end();
  });
}

}  // namespace unpin
