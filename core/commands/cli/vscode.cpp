#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/file.h"
#include "base/installation.h"
#include "base/text.h"
#include "commands/cli/shell_verbs.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

constexpr std::array kFiles{"extensions.json", "launch.json", "tasks.json", "unpin.sh"};

Result<fs::path> settings_folder(std::span<const std::string> arguments) {
  if (arguments.size() > 1 || (!arguments.empty() && arguments[0].starts_with('-')))
    return fail("`vscode` takes one folder at most, and no option.", "See `unpin help vscode`.");
  const fs::path project = arguments.empty() ? "." : arguments[0];
  std::error_code error;
  if (!fs::is_directory(project, error)) {
    return fail(fmt::format("'{}' is not a folder.", project.string()),
                "Give the folder that you open in VS Code.");
  }
  fs::path folder = (project / ".vscode").lexically_normal();
  fs::create_directory(folder, error);
  if (!error) return folder;
  return fail(fmt::format("Cannot make {}: {}.", folder.string(), error.message()),
              "Give a folder that you may write to.");
}

}  // namespace

Result<ExitStatus> run_vscode(std::span<const std::string> arguments, Host& host) {
  const fs::path shipped = folder_of_data() / "vscode";
  std::error_code error;
  if (!fs::is_directory(shipped, error))
    return fail(fmt::format("{} is not there.", shipped.string()), "Install unpin again.");
  const Result<fs::path> folder = settings_folder(arguments);
  if (!folder) return fail(folder.error());

  // The user's files may have comments, which a merge would lose.
  std::vector<std::string_view> kept;
  for (const char* name : kFiles) {
    const fs::path file = *folder / name;
    if (fs::exists(fs::symlink_status(file, error))) {
      const bool is_ours = read_or_empty(file) == read_or_empty(shipped / name);
      if (!is_ours) kept.emplace_back(name);
      host.print(fmt::format(fmt::runtime(is_ours ? "{} is up to date.\n" : "Kept your {}.\n"),
                             printable(file.native())));
    } else if (fs::copy_file(shipped / name, file, error)) {
      host.print(fmt::format("Wrote {}.\n", printable(file.native())));
    } else {
      return fail(fmt::format("Cannot write {}: {}.", file.string(), error.message()),
                  "Give a folder that you may write to.");
    }
  }
  if (!kept.empty()) {
    host.print(fmt::format("Add unpin's entries to {} by hand, from {}.\n", fmt::join(kept, ", "),
                           printable(shipped.native())));
  }
  return ExitStatus::Done;
}

}  // namespace unpin
