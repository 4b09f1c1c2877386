#pragma once

#include <string>

#include "analysis/growth/growth_report.h"

// The sentences that open and close a report, in every format.
namespace unpin {

/// Whether --check would fail but for the suppressions.
bool has_suppressed_leak(std::span<const Finding> findings);

/// "Found 2 leaks, which keep 16.0 MiB.", or why there is none. A report's doubts follow it, or
/// take its place.
std::string verdict_sentence(const LeakReport& report);
/// "Found 1 leak in 5 steps after the warm-up: +2.0 MiB a step."
std::string verdict_sentence(const GrowthReport& report);

/// One line for all the findings that are working memory; empty if they hold nothing now.
std::string working_memory_line(const LeakReport& report);

/// "Not shown: 3 smaller findings (2.0 KiB). --all lists them." `more` names what else is left out.
std::string folded_line(const LeakReport::Folded& folded, uint64_t slow_growers = 0,
                        std::vector<std::string> more = {});
/// "3 smaller findings (2.0 KiB)", or nothing.
std::string describe_folded(const LeakReport::Folded& folded);

}  // namespace unpin
