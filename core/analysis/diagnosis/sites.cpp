#include "analysis/diagnosis/sites.h"
#include "analysis/diagnosis/libraries/library.h"

#include <algorithm>

namespace unpin {
namespace {

void put_first(std::vector<Location>& sites, std::span<const Location> better) {
  constexpr size_t kMostShown = 4;
  std::erase_if(sites, [&](const Location& site) { return std::ranges::count(better, site) != 0; });
  sites.insert(sites.begin(), better.begin(), better.end());
  sites.resize(std::min(sites.size(), kMostShown));
}

}  // namespace

NodeId function_behind(const Snapshot& snapshot, NodeId node) {
  constexpr int kMostWrappers = 8;
  for (int depth = 0; depth < kMostWrappers; ++depth) {
    const Shape shape = snapshot.shape(node);
    const NodeId inner = shape == Shape::Method    ? snapshot.follow(node, "__func__")
                         : shape == Shape::Partial ? snapshot.follow(node, "func")
                         : shape == Shape::Cache   ? snapshot.follow(node, "<function>")
                                                   : NodeId::None;
    if (inner == NodeId::None) break;
    node = inner;
  }
  return node;
}

std::string_view function_name(const Snapshot& snapshot, NodeId callable) {
  const NodeId function = function_behind(snapshot, callable);
  return snapshot.shape(function) == Shape::Function
             ? without_locals(scope_name(snapshot, snapshot.scope(function)))
             : "";
}

void locate(const RetentionGraph& retention, FixEdge& edge) {
  const Snapshot& snapshot = retention.snapshot();
  std::vector<Location>& sites = edge.source.sites;
  const EdgeClass& edges = edge.edges;
  const NodeId callee = function_behind(snapshot, snapshot.shown(snapshot.target[edge.sample]));
  if (edge.observation) {
    sites = edge.observation->sites;
    edge.source.in_user_code = edge.observation->is_users;
  } else if (edges.is_entries() && snapshot.shape(callee) == Shape::Function) {
    put_first(sites, retention.sources().handovers_of(snapshot.scope(callee)));
  }
  // The line to change is the one that registers, and not the registry's own.
  if (!edge.observation && libraries::ask(&Library::is_registry, snapshot, edges)) {
    std::ranges::stable_partition(
        sites, [](const Location& site) { return package_of_file(site.file).empty(); });
  }
  const bool is_cache = edges.holder_shape == Shape::Cache || edges.finer == Finer::CacheOfFunction;
  if (is_cache && edges.scope != ScopeId::None) {
    // A function's first line is that of its first decorator.
    const Scope& function = snapshot.scopes[edges.scope];
    if (!edge.observation) sites.clear();
    put_first(sites,
              std::array{Location{std::string(snapshot.strings[function.file]), function.line}});
    edge.source.in_user_code = function.origin == Origin::User;
  }
}

}  // namespace unpin
