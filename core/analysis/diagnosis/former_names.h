#pragma once

#include <algorithm>
#include <array>

#include "analysis/diagnosis/leaks.h"

// Suppression files hold the signatures and labels that earlier releases gave. These only keep such
// entries working, and change no diagnosis.
namespace unpin {

inline constexpr auto kBackwardNames = std::to_array<std::string_view>(
    {"prev", "previous", "parent", "owner", "back", "outer", "root", "up", "container"});

/// Whether an attribute is called just `parent` or the like, and so points back by convention.
inline bool is_backward_name(std::string_view name) {
  while (name.starts_with('_')) name.remove_prefix(1);
  return std::ranges::count(kBackwardNames, name) != 0;
}

/// `simulation` is of the group's region, with no cut.
void add_former_names(RetentionGraph& retention, const HolderGroup& group,
                      const Simulation& simulation, Finding& finding);

/// In a notebook, what a cell has shown used to be named by IPython's variables, as
/// `__main__._[*]`.
void add_names_through_shell(RetentionGraph& retention, const LeakOptions& options,
                             std::vector<Finding>& findings);

}  // namespace unpin
