#pragma once

#include <optional>
#include <string_view>

#include "snapshot/snapshot.h"

namespace unpin {

/// Names the first table with an id out of range or out of order. Analysis indexes a snapshot
/// without checks, so one from a file must pass this first.
std::optional<std::string_view> find_inconsistency(const Snapshot& snapshot);

}  // namespace unpin
