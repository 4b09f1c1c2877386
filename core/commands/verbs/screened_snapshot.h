#pragma once

#include "commands/verbs/verbs.h"

namespace unpin {

/// `snapshot --screen --only WHAT`, for a check that repeats a test. The command ends as soon as
/// the test may go on, and a process that it leaves behind does the rest:
///
/// 1. It prints "fingerprint", that of the heap, and the bytes of native memory if those matter.
/// 2. If a byte `y` comes on standard input, it saves the snapshot and prints "saved". That lacks
///    the accounts of host memory, which no check judges.
///
/// In place of either line it prints "late" if it would have to read the process again.
Result<ExitStatus> run_screened_snapshot(const Request& request, Host& host);

}  // namespace unpin
