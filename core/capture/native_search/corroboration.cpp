#include "capture/native_search/corroboration.h"

namespace unpin::native_search {
namespace {

/// A class or a library; the offset of a field or the address of a variable; the target's class.
using Route = std::tuple<Source, uint64_t, uint64_t, ClassId>;

class RouteFinder {
 public:
  RouteFinder(const Snapshot& draft, const PointerSearch& search)
      : draft_(draft), search_(search) {}

  /// Nothing for a stack or other memory, where a place means nothing.
  std::optional<Route> route_of(const Hit& hit) {
    const Seed& seed = search_.seeds[search_.visits[hit.visit].seed];
    if (!hit.is_exact || (seed.source != Source::Object && seed.source != Source::Library))
      return std::nullopt;
    Address first = hit.pointer;
    uint32_t root = hit.visit;
    if (search_.visits[root].parent != kNone) {
      const Visit& top = search_.visits[topmost_block(root)];
      first = top.pointer;
      root = top.parent;
    }
    const ClassId target = draft_.class_of[hit.target];
    if (seed.source == Source::Library) return Route{seed.source, seed.name, raw(first), target};
    return Route{seed.source, raw(draft_.class_of[seed.owner]),
                 raw(first) - raw(search_.visits[root].start), target};
  }

 private:
  /// The block that a seed's own words point at, on the path to `visit`.
  uint32_t topmost_block(uint32_t visit) {
    std::vector<uint32_t> path;
    while (!tops_.contains(visit) && search_.visits[search_.visits[visit].parent].parent != kNone) {
      path.push_back(visit);
      visit = search_.visits[visit].parent;
    }
    const uint32_t top = tops_.try_emplace(visit, visit).first->second;
    for (const uint32_t below : path) tops_[below] = top;
    return top;
  }

  const Snapshot& draft_;
  const PointerSearch& search_;
  absl::flat_hash_map<uint32_t, uint32_t> tops_;
};

}  // namespace

std::vector<bool> corroborate(const Snapshot& draft, const PointerSearch& search,
                              const Column<NodeId, uint32_t>& missing) {
  constexpr uint32_t kFewestWitnesses = 2;
  absl::flat_hash_map<NodeId, uint32_t> candidates;
  for (const Hit& hit : search.hits) ++candidates[hit.target];
  RouteFinder finder(draft, search);
  std::vector<std::optional<Route>> routes;
  routes.reserve(search.hits.size());
  absl::flat_hash_map<Route, uint32_t> witnesses;
  for (const Hit& hit : search.hits) {
    const std::optional<Route>& route = routes.emplace_back(finder.route_of(hit));
    if (route && candidates[hit.target] <= missing[hit.target]) ++witnesses[*route];
  }
  std::vector<bool> corroborated;
  corroborated.reserve(routes.size());
  for (const std::optional<Route>& route : routes)
    corroborated.push_back(route && witnesses[*route] >= kFewestWitnesses);
  return corroborated;
}

}  // namespace unpin::native_search
