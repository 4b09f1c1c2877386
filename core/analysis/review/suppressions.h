#pragma once

#include <span>

#include "analysis/diagnosis/finding.h"
#include "base/result.h"

// The leaks that a project has accepted. docs/suppressions.md has the format.
namespace unpin {

Result<std::vector<Suppression>> read_suppressions(const std::string& path);

/// "signature", "edge" or "known".
std::string_view to_string(Suppression::By by);

/// Marks the findings that the entries accept, and the entries that match. Returns a warning for
/// each leak of which they accept only some holders.
std::vector<std::string> suppress(std::span<Finding> findings, std::span<Suppression> entries);

/// A warning for each entry that has matched nothing.
std::vector<std::string> describe_unmatched(std::span<const Suppression> entries);

}  // namespace unpin
