#pragma once

#include "analysis/peak/peak_report.h"
#include "report/text/text_page.h"

namespace unpin {

std::string to_text(const Snapshot& snapshot, const PeakReport& report, TextStyle style);

/// Without the heading and the snapshot's own warnings, to follow another report on it.
void write_peak(Page& page, const PeakReport& report);

}  // namespace unpin
