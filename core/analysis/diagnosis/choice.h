#pragma once

#include <optional>

#include "analysis/diagnosis/finding.h"
#include "analysis/diagnosis/observation.h"

namespace unpin {

/// Orders a finding's fixes by all the evidence, and gives their edges their sites. Its signature
/// stays. `hindsight` is null for one snapshot.
///
/// A fix that aims at the growth may leave buffers that the program still needs. Those are
/// returned as a finding of their own.
std::optional<Finding> choose_fixes(RetentionGraph& retention, const Hindsight* hindsight,
                                    Finding& finding);

}  // namespace unpin
