#pragma once

#include "analysis/peak/peak_report.h"
#include "report/json/json_writer.h"

namespace unpin {

/// The value of `peak`.
Json peak_json(const Snapshot& snapshot, const PeakReport& report);

std::string to_json(const Snapshot& snapshot, const PeakReport& report);

}  // namespace unpin
