#pragma once

#include "analysis/diagnosis/finding.h"
#include "commands/verbs/verbs.h"

// The verb that stops a debugger's process where it leaks a reference count.
namespace unpin {

Result<ExitStatus> run_catch(const Request& request, Host& host);

/// Adds the command to the advice of each finding that it works for.
void offer_to_catch(Debuggee& debuggee, std::vector<Finding>& findings);

}  // namespace unpin
