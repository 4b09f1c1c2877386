#pragma once

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Fills in the finding's `evidence` and `confidence`, once its fixes are chosen.
void sum_up_evidence(const Snapshot& snapshot, Finding& finding);

}  // namespace unpin
