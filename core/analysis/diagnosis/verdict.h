#pragma once

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// What a verdict needs to know of a series of steps, besides the finding's own growth.
struct StepsSeen {
  uint64_t judged_steps = 0;
  bool program_ended = false;  // by itself and well, so every call has returned
};

/// Every verdict comes from here. It goes by the finding's growth if it has one.
Verdict verdict_on(const Snapshot& snapshot, const Finding& finding, StepsSeen steps = {});

}  // namespace unpin
