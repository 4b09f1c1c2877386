#pragma once

#include <span>
#include <string>

#include "commands/verbs.h"

namespace unpin {

/// Runs `unpin ARGUMENTS...`. Every failure is printed; nothing is thrown into the host.
ExitStatus run_command(std::span<const std::string> arguments, Host& host);

}  // namespace unpin
