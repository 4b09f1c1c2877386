#pragma once

#include "commands/verbs/verbs.h"

namespace unpin {

Result<ExitStatus> run_fix(const Request& given, Host& host);

}  // namespace unpin
