#pragma once

#include "commands/verbs/verbs.h"

namespace unpin {

/// `snapshot --only WHAT --unless FINGERPRINT`, for a check that repeats a test. It prints the
/// process's fingerprint, and saves a snapshot only if that is not the one given. The first look
/// gives "none". The snapshot lacks the accounts of host memory, which no check judges.
Result<ExitStatus> run_screened_snapshot(const Request& request, Host& host);

}  // namespace unpin
