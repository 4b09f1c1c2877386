#pragma once

#include "commands/verbs/verbs.h"
#include "report/steps_report.h"

namespace unpin {

/// For help: "html, md, ... or pdf".
std::string export_formats();

Result<ExitStatus> run_export(const Request& request, Host& host);

/// Whether the name of --output asks for the HTML page.
bool asks_for_page(const Request& request);
/// The page of a series, whose last snapshot is `last`. Of a job, it shows the process whose
/// finding comes first.
Result<std::string> page_of_steps(const Snapshot& last, const StepsReport& report,
                                  const Request& request);

}  // namespace unpin
