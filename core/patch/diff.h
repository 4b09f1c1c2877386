#pragma once

#include "patch/patch.h"

namespace unpin {

/// The folder that the paths of a diff of the user's files start from: the current one if it has
/// them all, and else the innermost that does. A library's paths start with its package.
std::string folder_of(const Patch& patch);

/// In the files' own bytes, as `git apply` and `patch -p1` take it.
std::string unified_diff(const Patch& patch);

/// The lines of the diff, without their ends, as text that is safe to show. Tabs are kept.
std::vector<std::string> readable_diff(const Patch& patch, uint32_t context = 3);

}  // namespace unpin
