#pragma once

#include "analysis/ranks/merger.h"
#include "commands/verbs/verbs.h"
#include "report/ranks/member_summary.h"

// The verbs that look at more than one process.
namespace unpin {

Result<ExitStatus> run_merge(const Request& request, Host& host);

/// With --children.
Result<ExitStatus> run_leaks_of_children(const Request& request, Host& host);
Result<ExitStatus> run_memory_of_children(const Request& request, Host& host);
Result<ExitStatus> run_snapshot_of_children(const Request& request, Host& host);

MergeOptions merge_options(const Request& request, const Host& host);

/// Delivers the report. What could not be read then makes an error of it.
Result<ExitStatus> deliver_job(const JobReport& report, const Request& request, Host& host);

}  // namespace unpin
