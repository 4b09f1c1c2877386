#pragma once

#include "analysis/peak/peak_report.h"
#include "report/html/html_text.h"

namespace unpin {

/// The section on a peak. Choosing a fix redraws its chart, and a band links to its holder, with
/// nothing but the style sheet.
Html peak_section(const Snapshot& snapshot, const PeakReport& report);

}  // namespace unpin
