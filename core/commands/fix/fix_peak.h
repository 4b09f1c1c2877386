#pragma once

#include "commands/verbs/verbs.h"

namespace unpin {

/// `unpin fix --peak`, once the request has been checked.
Result<ExitStatus> fix_peak(const Request& request, Host& host);

}  // namespace unpin
