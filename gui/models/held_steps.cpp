#include "models/held_steps.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <QFileInfo>
#include <QRegularExpression>
#include <algorithm>

#include "base/text.h"
#include "models/strings.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin::gui {
namespace {

/// The usual soft limit of 1,024 is fewer than a long run has steps.
void allow_more_open_files(size_t count) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur += std::min<rlim_t>(count, limit.rlim_max - limit.rlim_cur);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Result<File> hold(const std::string& path) {
  const QFileInfo info(to_qt(path));
  if (path == "-" || (info.exists() && !info.isFile())) {
    return fail(fmt::format("{} is not a plain file, and a step is read more than once.", path),
                "Save the snapshot to a file first.");
  }
  File file = File::open_for_reading(path);
  if (file.is_open()) return file;
  const int code = errno;
  return fail(fmt::format("Cannot read {}: {}.", path, describe_errno(code)),
              code == EMFILE ? "Open fewer steps, or raise the limit that `ulimit -Hn` shows."
                             : "Give .unpin files, or the folder that --save wrote.");
}

}  // namespace

Result<Snapshot> HeldStep::load(Progress& progress) const {
  const std::string alias = fmt::format("/proc/self/fd/{}", file.descriptor());
  return load_snapshot(alias, progress).map_error([&](const Error& error) {
    return Error{absl::StrReplaceAll(error.cause, {{alias, path}}), error.remedy};
  });
}

Result<std::vector<HeldStep>> hold_steps(std::span<const std::string> paths) {
  const Result<std::vector<StepFile>> files = series_of(paths);
  if (!files) return fail(files.error());
  allow_more_open_files(files->size());
  std::vector<HeldStep> steps;
  for (const StepFile& step : *files) {
    Result<File> file = hold(step.path);
    if (!file) return fail(file.error());
    steps.push_back({step, std::move(*file)});
  }
  return steps;
}

bool names_a_series(std::span<const std::string> paths) {
  const QRegularExpression step_name(R"((^|/)step-\d+\.unpin$)");
  const auto is_step = [&](const std::string& path) { return to_qt(path).contains(step_name); };
  const auto is_folder = [](const std::string& path) { return QFileInfo(to_qt(path)).isDir(); };
  return std::ranges::any_of(paths, is_folder) ||
         (paths.size() > 1 && std::ranges::all_of(paths, is_step));
}

}  // namespace unpin::gui
