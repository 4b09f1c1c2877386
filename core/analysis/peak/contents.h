#pragma once

#include "analysis/peak/finders.h"
#include "analysis/peak/peak_report.h"

namespace unpin {

/// Fills in the report's roles, modules, holders and bands.
void list_contents(const PeakMoment& peak, PeakReport& report);

}  // namespace unpin
