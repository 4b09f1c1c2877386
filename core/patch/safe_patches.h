#pragma once

#include <span>

#include "analysis/diagnosis/finding.h"
#include "patch/rewriter.h"

namespace unpin {

/// Gives the fixes of leaks and suspects the patches that are safe without a trial.
void add_safe_patches(const Snapshot& snapshot, std::span<Finding> findings, Progress& progress,
                      const std::string& python = "");

/// Gives a fix the first candidate for each of its edges; one that has none leaves it no patch.
void take_first_candidates(Fix& fix, std::span<const Candidates> answers);

/// Why a finding's fixes can have no patch whatever its source is like; empty if they can.
std::string_view obstacle_to_patch(const Finding& finding);

}  // namespace unpin
