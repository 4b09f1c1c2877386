#pragma once

#include <string>
#include <vector>

#include "analysis/growth/series.h"

// Phrases about steps that the text report and the viewer share.
namespace unpin {

std::string_view to_string(Trend trend);

/// "+4.0 MiB", "-12 B" or "0".
std::string signed_bytes(int64_t bytes);

/// "Scheduler.requests +40", "Meter.total +8.0 MiB".
std::string describe_change(const Change& change);

/// "Scheduler.requests +40 a step · +4.7 KiB of objects a step"; empty for what does not grow.
std::string describe_rate(const Finding& finding);

/// The rate, and on a second line the evidence. No line for a finding that stood still.
std::vector<std::string> describe_growth(const Finding& finding);

}  // namespace unpin
