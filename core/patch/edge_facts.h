#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "analysis/diagnosis/edge_in_fix.h"

namespace unpin {

/// Gives a file's number in the request and the line there, or nothing if it cannot be edited.
using Placer = std::function<std::optional<std::pair<size_t, uint32_t>>(const Location&)>;

/// What the rewriter's `Edge` is made from.
nlohmann::json facts_of(const EdgeInFix& at, const Placer& place);

/// Only the reference's name and its sites, in their order.
nlohmann::json facts_of_reference(const Snapshot& snapshot, const FixEdge& edge,
                                  const Placer& place);

}  // namespace unpin
