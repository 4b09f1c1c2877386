#pragma once

#include <span>

#include "analysis/finding.h"

namespace unpin {

/// Writes the advice of every fix.
void advise(const Snapshot& snapshot, std::span<Finding> findings);

}  // namespace unpin
