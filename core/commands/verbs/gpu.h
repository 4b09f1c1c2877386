#pragma once

#include "commands/verbs/verbs.h"

namespace unpin {

/// With a SOURCE, where its device memory is; without one, who is on each device, and with
/// --all where the memory of each is.
Result<ExitStatus> run_gpu(const Request& request, Host& host);

}  // namespace unpin
