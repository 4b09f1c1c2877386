#pragma once

#include <vector>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// The native blocks that no Python object leads to: a finding for each place that allocated them,
/// and one for the leaked blocks of unknown origin. Those that native code still points at are
/// minor, since only steps can show that they are a leak.
std::vector<Finding> find_native_leaks(const Snapshot& snapshot, uint64_t min_bytes);

/// What to do about a native cache with a limit of its own, by its C++ namespace; empty for others.
std::string_view remedy_for_native_cache(std::string_view cpp_namespace);

}  // namespace unpin
