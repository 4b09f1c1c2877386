#pragma once

#include <string>
#include <vector>

#include "analysis/growth/series.h"

// Phrases about steps that the text report and the viewer share.
namespace unpin {

std::string_view to_string(Trend trend);

/// "+4.0 MiB", "-12 B" or "0".
std::string signed_bytes(int64_t bytes);

/// "+4.0 MiB a step", or "+48.0 MiB a minute".
std::string describe_byte_rate(double per_step, RateUnit unit);

/// "5 steps", or "25 seconds".
std::string describe_span(uint64_t steps, RateUnit unit);

/// The holder that changed, in a few words.
std::string name_of(const Change& change);

/// "+40 entries", "+8.0 MiB".
std::string amount_of(const Change& change);

/// "Scheduler.requests +40 entries", "Meter.total +8.0 MiB".
std::string describe_change(const Change& change);

/// "+2.0 MiB a step · Scheduler.requests +40 entries a step"; empty for what does not grow.
std::string describe_rate(const Finding& finding);

/// The few words about its growth that fit in a finding's one line; often empty.
std::string summarise_growth(const Finding& finding);

/// The rate, and on a second line the evidence. No line for a finding that stood still.
std::vector<std::string> describe_growth(const Finding& finding);

}  // namespace unpin
