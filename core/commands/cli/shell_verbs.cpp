#include "commands/cli/shell_verbs.h"

#include <fmt/format.h>

#include <array>

#include "commands/cli/command_line.h"
#include "commands/cli/completions.h"
#include "commands/cli/manual_page.h"

namespace unpin {
namespace {

Result<ExitStatus> run_completion(std::span<const std::string> arguments, Host& host) {
  const std::string shell = arguments.size() == 1 ? arguments[0] : "";
  if (shell == "bash") {
    host.print(bash_completion(syntax_of_verbs()));
  } else if (shell == "zsh") {
    host.print(zsh_completion(syntax_of_verbs()));
  } else if (shell == "fish") {
    host.print(fish_completion(syntax_of_verbs()));
  } else {
    return fail(shell.empty() ? "`completion` needs the name of one shell."
                              : fmt::format("unpin has no completion for '{}'.", shell),
                "Give bash, zsh or fish.");
  }
  return ExitStatus::Done;
}

Result<ExitStatus> run_manual(std::span<const std::string> arguments, Host& host) {
  if (!arguments.empty())
    return fail("`manual` takes no argument.", "`unpin help VERB` describes one verb.");
  host.print(manual_page(syntax_of_verbs()));
  return ExitStatus::Done;
}

}  // namespace

std::span<const ShellVerb> shell_verbs() {
  static const std::array kVerbs{
      ShellVerb{{.name = "lldb",
                 .summary = "Start LLDB with the plugin loaded",
                 .usage = "[--init | ARGUMENTS]",
                 .details = "ARGUMENTS go to LLDB, as in `unpin lldb -p PID -o 'unpin leaks'`. It "
                            "is `lldb` on the PATH, or else the newest `lldb-N`.",
                 .options = {{{"--init"}, "", "Print the line for ~/.lldbinit instead"},
                             {{"-p"}, "PID", "Attach to this process"}}},
                run_lldb},
      ShellVerb{{.name = "vscode",
                 .summary = "Add unpin's debug configurations and tasks to a VS Code project",
                 .usage = "[DIR]",
                 .details = "It writes them in DIR/.vscode, and never replaces a file. DIR is the "
                            "current folder unless given."},
                run_vscode},
      ShellVerb{{.name = "completion",
                 .summary = "Print the script that completes this command in a shell",
                 .usage = "bash|zsh|fish",
                 .details = "Load it with `source <(unpin completion bash)`, the same for zsh, or "
                            "`unpin completion fish | source`.",
                 .choices = {"bash", "zsh", "fish"}},
                run_completion},
      ShellVerb{{.name = "manual",
                 .summary = "Print the source of the manual page",
                 .details = "Read it with `unpin manual | man -l -`."},
                run_manual},
  };
  return kVerbs;
}

}  // namespace unpin
