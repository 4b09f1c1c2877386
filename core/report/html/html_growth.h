#pragma once

#include "analysis/growth/growth_report.h"
#include "report/html/html_text.h"

namespace unpin {

/// The chart of a series: a line for each device, and for each of the first leaks and suspects.
Html growth_section(const GrowthReport& report);

}  // namespace unpin
