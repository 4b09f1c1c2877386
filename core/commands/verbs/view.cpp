#include "commands/verbs/view.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/child_process.h"
#include "base/installation.h"
#include "base/text.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

/// Loading first reports its progress when the header and the checksum have passed.
class StopAtOnce final : public Progress {
  bool interrupted() override { return true; }
};

}  // namespace

Result<std::string> find_viewer() {
  const fs::path folder = folder_of_programs();
  if (std::optional<std::string> viewer = find_program("unpin-viewer", {folder}))
    return std::move(*viewer);
  return fail(fmt::format("unpin-viewer is neither in {} nor on the PATH.", folder.string()),
              "Run `pip install 'unpin[viewer]'` on x86-64, or build it with scripts/build, which "
              "installs Qt 6; or draw with `unpin export`.");
}

Result<> check_snapshot_file(const std::string& path) {
  std::error_code ignored;
  if (fs::is_other(fs::status(path, ignored))) {
    return fail(fmt::format("{} is not a plain file, so the viewer could not read it again.", path),
                "Save the snapshot to a file first.");
  }
  try {
    StopAtOnce progress;
    return load_snapshot(path, progress).map([](const Snapshot&) {});
  } catch (const Interrupted&) {
    return {};
  }
}

Result<uint64_t> start_viewer(const std::string& viewer, std::vector<std::string> arguments,
                              std::string_view snapshot, Progress& progress) {
  arguments.insert(arguments.begin(), {viewer, "--detach"});
  const ChildProcess launcher{.command = std::move(arguments),
                              .input = snapshot,
                              .stage = "starting the viewer",
                              .time_limit = std::chrono::seconds(60)};
  const Error unknown{fmt::format("{} did not start.", viewer),
                      "Install or build it again, or draw with `unpin export`."};
  const Result<ChildProcess::Ending> ending = launcher.run(progress);
  if (!ending)
    return fail(fmt::format("Cannot run {}: {}.", viewer, ending.error().cause), unknown.remedy);
  const std::optional<uint64_t> pid =
      parse_number(ending->output.substr(0, ending->output.find('\n')));
  if (!ending->succeeded || !pid) return fail(ending->as_error("unpin-viewer: ", unknown));
  return *pid;
}

}  // namespace unpin
