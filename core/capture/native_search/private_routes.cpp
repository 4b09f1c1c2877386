#include "capture/native_search/private_routes.h"

#include <absl/hash/hash.h>

namespace unpin::native_search {

PrivateRoutes::PrivateRoutes(const Snapshot& draft, const Column<NodeId, uint8_t>& rooted,
                             PointerSearch& search)
    : draft_(draft), rooted_(rooted), search_(search) {
  const std::vector<bool> leads_to_a_hit = search.visits_that_lead_to_hits();
  for (uint32_t visit = 0; visit < search.visits.size(); ++visit) {
    if (leads_to_a_hit[visit] && !is_rooted(visit) && !has_live_pointer(visit))
      private_.insert(route_to(visit));
  }
  if (private_.empty()) return;
  // A visit comes after its parent, so one pass also moves all that is below a moved block.
  for (uint32_t index = 0; index < search.visits.size(); ++index) {
    Visit& visit = search.visits[index];
    if (visit.parent == kNone) continue;
    visit.seed = search.visits[visit.parent].seed;
    if (leads_to_a_hit[index] && is_rooted(index) && return_to_dead_owner(index))
      visit.seed = search.visits[visit.parent].seed;
  }
}

// A pointer to an object's first block does not count, since binding libraries list those.
bool PrivateRoutes::is_contested(uint32_t visit) {
  return !is_rooted(visit) && search_.visits[search_.visits[visit].parent].parent != kNone &&
         has_live_pointer(visit) && !private_.contains(route_to(visit));
}

NodeId PrivateRoutes::owner_of(uint32_t visit) const {
  return search_.seeds[search_.visits[visit].seed].owner;
}

bool PrivateRoutes::is_rooted(uint32_t visit) const {
  const NodeId owner = owner_of(visit);
  return owner == NodeId::None || rooted_[owner] != 0;
}

bool PrivateRoutes::has_live_pointer(uint32_t visit) const {
  for (uint32_t other = search_.visits[visit].last_other; other != kNone;
       other = search_.others[other].previous) {
    const uint32_t from = search_.others[other].from;
    if (is_rooted(from) && search_.seeds[search_.visits[from].seed].source != Source::Borrower)
      return true;
  }
  return false;
}

size_t PrivateRoutes::route_to(uint32_t visit) {
  std::vector<uint32_t> way;
  for (; search_.visits[visit].parent != kNone && !routes_.contains(visit);
       visit = search_.visits[visit].parent)
    way.push_back(visit);
  size_t route = routes_.try_emplace(visit, raw(draft_.class_of[owner_of(visit)])).first->second;
  for (; !way.empty(); way.pop_back()) {
    const Visit& block = search_.visits[way.back()];
    route = absl::HashOf(route, raw(block.pointer) - raw(search_.visits[block.parent].start));
    routes_.emplace(way.back(), route);
  }
  return route;
}

size_t PrivateRoutes::route_through(uint32_t from, Address pointer) {
  return absl::HashOf(route_to(from), raw(pointer) - raw(search_.visits[from].start));
}

bool PrivateRoutes::return_to_dead_owner(uint32_t visit) {
  Visit& block = search_.visits[visit];
  const NodeId owner = owner_of(visit);
  for (uint32_t index = block.last_other; index != kNone; index = search_.others[index].previous) {
    OtherPointer& other = search_.others[index];
    if (is_rooted(other.from) || !private_.contains(route_through(other.from, other.pointer)))
      continue;
    // Instances of one class may link their blocks in one list, as the entries of a shared LRU
    // cache are. The nearer instance is then the owner.
    if (owner != NodeId::None && draft_.class_of[owner] == draft_.class_of[owner_of(other.from)])
      continue;
    std::swap(block.parent, other.from);
    std::swap(block.pointer, other.pointer);
    return true;
  }
  return false;
}

}  // namespace unpin::native_search
