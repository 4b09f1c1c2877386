#pragma once

#include "analysis/host/host_report.h"

namespace unpin {

/// With --children, `snapshot` is that of the first process.
std::string to_json(const Snapshot& snapshot, const HostReport& report);

}  // namespace unpin
