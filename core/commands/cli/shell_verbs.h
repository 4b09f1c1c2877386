#pragma once

#include <span>
#include <string>

#include "commands/cli/syntax.h"
#include "commands/verbs/verbs.h"

namespace unpin {

/// A verb that sets unpin up. LLDB does not have it, and it reads its own arguments.
struct ShellVerb {
  VerbSyntax syntax;
  Result<ExitStatus> (*run)(std::span<const std::string> arguments, Host& host);
};

std::span<const ShellVerb> shell_verbs();

/// Becomes LLDB, so it returns only for --init or an error.
Result<ExitStatus> run_lldb(std::span<const std::string> arguments, Host& host);
Result<ExitStatus> run_vscode(std::span<const std::string> arguments, Host& host);

}  // namespace unpin
