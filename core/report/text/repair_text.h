#pragma once

#include "report/steps_report.h"

namespace unpin {

/// What `unpin fix` prints. The report must have its repairs.
std::string repairs_to_text(const Snapshot& snapshot, const StepsReport& report, TextStyle style);

/// What follows the report of `unpin fix --peak`.
std::string peak_repairs_to_text(const Snapshot& snapshot, const Repairs& repairs, TextStyle style);

/// A report for the library's maintainers, in Markdown. `git apply` takes the whole of it.
std::string upstream_report(const Snapshot& snapshot, const StepsReport& report,
                            const std::string& package);

}  // namespace unpin
