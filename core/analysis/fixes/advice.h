#pragma once

#include <span>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Writes the advice of every fix, and names the known leaks.
void advise(const Snapshot& snapshot, std::span<Finding> findings);

}  // namespace unpin
