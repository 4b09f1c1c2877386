#pragma once

#include <span>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Gives a `refcount` finding its origin, its sites and a sentence of evidence, from the call that
/// took most of the leaked counts of `nodes`, which ascend. It does nothing if no call is known.
void name_taking_call(const Snapshot& snapshot, std::span<const NodeId> nodes, Finding& finding);

/// The installed package that an origin's library is part of; empty if there is none.
std::string_view package_of_origin(const NativeOrigin& origin);

}  // namespace unpin
