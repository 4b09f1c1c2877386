#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/installation.h"
#include "base/text.h"
#include "commands/cli/shell_verbs.h"
#include "commands/doctor/checks.h"

namespace unpin {
namespace {

/// As one word of an LLDB command. Only single quotes keep a backtick from being evaluated.
std::string as_word(const std::string& text) {
  return fmt::format("'{}'", absl::StrReplaceAll(text, {{"'", R"('"'"')"}}));
}

Result<std::string> command_to_load_plugin() {
  const std::string plugin = folder_of_libraries() / "libunpin_lldb.so";
  if (::access(plugin.c_str(), R_OK) == 0) return "plugin load " + as_word(plugin);
  return fail(fmt::format("The plugin {} is not there.", plugin),
              "Install LLDB's headers (`sudo apt install liblldb-19-dev`), then build or install "
              "unpin again; the command works without it.");
}

}  // namespace

Result<ExitStatus> run_lldb(std::span<const std::string> arguments, Host& host) {
  const Result<std::string> load = command_to_load_plugin();
  if (!load) return fail(load.error());
  if (!arguments.empty() && arguments[0] == "--init") {
    if (arguments.size() > 1)
      return fail("--init takes no other argument.", "Run `unpin lldb --init >> ~/.lldbinit`.");
    // The file that this is appended to may not end with a newline.
    struct stat output{};
    const bool follows_text =
        ::fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode) && output.st_size != 0;
    host.print((follows_text ? "\n" : "") + *load + "\n");
    return ExitStatus::Done;
  }
  const std::optional<std::string> lldb = doctor::find_lldb();
  if (!lldb) {
    return fail("LLDB is not on the PATH.",
                "Install it (`sudo apt install lldb-19`), or use `unpin leaks --pid PID`.");
  }
  std::vector<std::string> words{*lldb, "-O", *load};
  // It would break LLDB's own Python, and is meant for the program that LLDB starts.
  if (const char* home = std::getenv("PYTHONHOME")) {
    words.insert(words.end(), {"-O", "settings append target.env-vars " +
                                         as_word(fmt::format("PYTHONHOME={}", home))});
    ::unsetenv("PYTHONHOME");
  }
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  std::signal(SIGXFSZ, SIG_DFL);  // main ignores it, and that would be inherited
  ::execv(lldb->c_str(), pointers.data());
  return fail(fmt::format("Cannot run {}: {}.", *lldb, describe_errno(errno)),
              "Install LLDB again, or put another first on the PATH.");
}

}  // namespace unpin
