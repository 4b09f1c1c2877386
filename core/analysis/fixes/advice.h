#pragma once

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Gives each edge of each fix its edit, and words the fixes' advice from those.
void advise(const Snapshot& snapshot, Finding& finding);

}  // namespace unpin
