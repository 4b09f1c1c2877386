#pragma once

#include <functional>

#include "analysis/growth/cut_plan.h"
#include "analysis/growth/growth_report.h"
#include "launch/channel.h"

namespace unpin {

/// Has the agent, which waits for an answer, cut the first fix of each of the largest leaks, and
/// measures what each cut frees. `now` is the program as it stands; `look` captures it again.
std::vector<Proof> prove(const GrowthReport& report, const Snapshot& now, Connection& connection,
                         const std::function<Result<Snapshot>()>& look);

}  // namespace unpin
