#pragma once

#include "analysis/ranks/job_report.h"

namespace unpin {

/// Compares the ranks with each other or, where there are none, all members. In the order of the
/// findings; a suppressed one makes no difference.
std::vector<Difference> find_differences(const JobReport& report, uint64_t min_bytes);

}  // namespace unpin
