#pragma once

#include "commands/verbs/verbs.h"

namespace unpin {

Result<ExitStatus> run_fix(const Request& request, Host& host);

}  // namespace unpin
