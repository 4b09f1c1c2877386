#pragma once

#include "commands/verbs/verbs.h"
#include "report/steps_report.h"

// How `unpin fix` ends, for leaks and for a peak.
namespace unpin {

/// Refuses an --output that is one of the files to be patched.
Result<> check_outputs_spare_source(const Request& request, const Repairs& repairs);

/// Makes the user's edits, if --write asks for that.
Result<> write_source(const Request& request, Repairs& repairs);

/// The error that follows the report, if the trials or the program did not end well.
Result<> check_ending(const Repairs& repairs, const ProgramEnd& end);

}  // namespace unpin
