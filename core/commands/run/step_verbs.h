#pragma once

#include "analysis/growth/series.h"
#include "commands/verbs/verbs.h"

// The verbs that look at more than one snapshot.
namespace unpin {

Result<ExitStatus> run_program(const Request& request, Host& host);
Result<ExitStatus> run_diff(const Request& request, Host& host);
Result<ExitStatus> run_watch(const Request& request, Host& host);

/// The series of the files and folders among the operands.
Result<Series> read_series(const Request& request, Host& host);

/// In a debugger.
Result<ExitStatus> run_in_debugger(const Request& request, Host& host);
Result<ExitStatus> run_step(const Request& request, Host& host);
/// The series must have begun.
Result<ExitStatus> step_to_peak(const Request& request, Host& host);
Result<ExitStatus> run_steps(const Request& request, Host& host);

/// The files that `view` opens as a series: a folder's, several given, or the debugger's steps.
/// None when it is to open one snapshot.
Result<std::vector<std::string>> series_to_view(const Request& request, Host& host);

}  // namespace unpin
