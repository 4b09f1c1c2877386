#pragma once

#include "commands/verbs/verbs.h"

namespace unpin {

Result<ExitStatus> run_doctor(const Request& request, Host& host);

}  // namespace unpin
