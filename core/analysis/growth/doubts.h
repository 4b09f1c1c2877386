#pragma once

#include "analysis/growth/growth_report.h"

namespace unpin {

/// Why the steps cannot clear the program, whatever the findings. Each is a sentence or two.
std::vector<std::string> doubts_about(const Series& series, const GrowthReport& report,
                                      uint64_t min_bytes);

}  // namespace unpin
