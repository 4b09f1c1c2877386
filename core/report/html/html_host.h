#pragma once

#include "analysis/host/host_report.h"
#include "report/html/html_text.h"

namespace unpin {

/// The section on host memory: the causes, and the lines with their holders.
Html host_section(const HostReport& report);

}  // namespace unpin
