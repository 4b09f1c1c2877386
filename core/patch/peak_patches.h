#pragma once

#include "analysis/peak/peak_report.h"
#include "patch/rewriter.h"

namespace unpin {

/// Gives each fix of a peak its patch: with `Wanted::Safe`, only one that needs no trial.
void add_peak_patches(const Snapshot& snapshot, PeakReport& report, Rewriter& rewriter,
                      Rewriter::Wanted wanted);

}  // namespace unpin
