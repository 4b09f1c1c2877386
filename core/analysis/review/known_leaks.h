#pragma once

#include <optional>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// The library's bug that a finding is an instance of. The code that holds it decides, since a
/// snapshot does not have most libraries' versions.
std::optional<KnownLeak> recognise(const Snapshot& snapshot, const Finding& finding);

std::vector<std::string> known_leak_ids();

}  // namespace unpin
