#pragma once

#include <array>

#include "analysis/diagnosis/finding.h"

// Suppression files hold the signatures and labels that earlier releases gave. These only keep such
// entries working, and change no diagnosis.
namespace unpin {

inline constexpr auto kBackwardNames = std::to_array<std::string_view>(
    {"prev", "previous", "parent", "owner", "back", "outer", "root", "up", "container"});

/// `simulation` is of the group's region, with no cut.
void add_former_names(RetentionGraph& retention, const HolderGroup& group,
                      const Simulation& simulation, Finding& finding);

}  // namespace unpin
