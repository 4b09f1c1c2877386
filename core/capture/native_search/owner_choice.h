#pragma once

#include <vector>

#include "capture/native_search/pointer_search.h"

namespace unpin::native_search {

/// A pointer that is taken to own one of its target's counts.
struct Owner {
  Hit hit;
  bool is_tied = false;  // another holder's pointer is as likely, and the count has no room for it
};

/// The likeliest of the search's hits, and for each node no more than its `missing` owners.
/// `rooted` says which nodes the decoded edges lead to from a root.
std::vector<Owner> choose_owners(const Snapshot& draft, const Column<NodeId, uint8_t>& rooted,
                                 const Column<NodeId, uint32_t>& missing,
                                 const PointerSearch& search);

}  // namespace unpin::native_search
