#pragma once

#include <absl/container/flat_hash_set.h>

#include "capture/native_search/pointer_search.h"

namespace unpin::native_search {

/// Settles whose a block is when both a dead object and live memory point at it. A route is a dead
/// object's class and the offsets of the pointers that lead from it to a block. It is private if
/// it leads some instance to a block that nothing alive points at. It is then made of real fields,
/// so where it leads another instance to a disputed block, the live pointer is the stale one.
class PrivateRoutes {
 public:
  /// Moves each block that a private route leads to under its dead owner, in `search`.
  /// `rooted` says which nodes the decoded edges lead to from a root.
  PrivateRoutes(const Snapshot& draft, const Column<NodeId, uint8_t>& rooted,
                PointerSearch& search);

  /// Whether a block under a dead object may be a live structure instead, which the object only
  /// has a stale pointer to.
  bool is_contested(uint32_t visit);

 private:
  NodeId owner_of(uint32_t visit) const;
  bool is_rooted(uint32_t visit) const;
  bool has_live_pointer(uint32_t visit) const;
  size_t route_to(uint32_t visit);
  size_t route_through(uint32_t from, Address pointer);
  bool return_to_dead_owner(uint32_t visit);

  const Snapshot& draft_;
  const Column<NodeId, uint8_t>& rooted_;
  PointerSearch& search_;
  absl::flat_hash_map<uint32_t, size_t> routes_;  // a hash for each visit
  absl::flat_hash_set<size_t> private_;
};

}  // namespace unpin::native_search
