#pragma once

#include <span>
#include <string>
#include <vector>

#include "commands/cli/syntax.h"
#include "commands/verbs/verbs.h"

namespace unpin {

/// Runs `unpin ARGUMENTS...`. Every failure is printed; nothing is thrown into the host.
ExitStatus run_command(std::span<const std::string> arguments, Host& host);

/// Every verb of the command, with the options that its parser declares.
std::vector<VerbSyntax> syntax_of_verbs();

}  // namespace unpin
