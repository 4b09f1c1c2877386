#pragma once

#include "analysis/host/host_report.h"
#include "report/text/text_page.h"

namespace unpin {

/// With --children, `snapshot` is that of the first process.
std::string to_text(const Snapshot& snapshot, const HostReport& report, TextStyle style);

/// The lines that moved much; nothing if none did.
void write_host_change(Page& page, const BreakdownChange& change);

}  // namespace unpin
