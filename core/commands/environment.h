#pragma once

#include "commands/verbs/verbs.h"

// What a verb takes from its environment. Each wraps a verb's function in the table.
namespace unpin {

using RunVerb = Result<ExitStatus> (*)(const Request&, Host&);

/// Reads the files of --suppressions, or else of UNPIN_SUPPRESSIONS.
Result<Request> add_suppressions(Request request);

/// Under a launcher, and for a live process, sets the rank and puts it in the name of --output.
Result<Request> add_rank(Request request, Host& host);

template <RunVerb kRun>
Result<ExitStatus> suppressing(const Request& request, Host& host) {
  return add_suppressions(request).and_then([&](const Request& own) { return kRun(own, host); });
}

template <RunVerb kRun>
Result<ExitStatus> by_rank(const Request& request, Host& host) {
  return add_rank(request, host).and_then([&](const Request& own) { return kRun(own, host); });
}

}  // namespace unpin
