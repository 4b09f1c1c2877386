#pragma once

#include "report/json/json_writer.h"
#include "report/steps_report.h"

namespace unpin {

/// The fields that a fix has for its patch, or for having none.
Json patch_json(const Fix& fix);

/// The value of `patch`. `report_for` gives a library's report; without it, that is only the diff.
Json whole_patch_json(const Repairs& repairs,
                      const std::function<std::string(const std::string&)>& report_for);

/// The fields that `unpin fix` adds to the report of `run`.
Json repairs_json(const Snapshot& snapshot, const StepsReport& report);

}  // namespace unpin
