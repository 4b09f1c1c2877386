#pragma once

#include "analysis/peak/finders.h"
#include "analysis/peak/peak_report.h"

namespace unpin {

/// A fix for each smallest set of changes that frees some buffer, with what it does to the peak of
/// the whole run. They are in no order.
std::vector<PeakFix> weigh_wastes(const PeakMoment& peak, const Wastes& wastes);

}  // namespace unpin
