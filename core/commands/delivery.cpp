#include "commands/delivery.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "analysis/diagnose.h"
#include "analysis/review/suppressions.h"
#include "base/text.h"
#include "capture/target/local_process.h"
#include "capture/target/proc_files.h"
#include "commands/debuggee.h"
#include "launch/process_tree.h"
#include "patch/safe_patches.h"
#include "report/json/json_report.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

/// The steps that a debugger has taken of this very process; null if there are none.
const Stepping* stepping_of(Host& host, const Target& target) {
  Debuggee* debuggee = host.debuggee();
  const Stepping* stepping = debuggee == nullptr ? nullptr : debuggee->stepping().get();
  const bool is_same = stepping != nullptr && stepping->process == debuggee->live_process() &&
                       !stepping->recorder.is_empty() && !target.dump() &&
                       stepping->recorder.series().last().process.pid == target.pid();
  return is_same ? stepping : nullptr;
}

}  // namespace

const Snapshot* peak_in_debugger(Host& host) {
  Debuggee* debuggee = host.debuggee();
  const Stepping* stepping = debuggee == nullptr ? nullptr : debuggee->stepping().get();
  if (stepping == nullptr || !stepping->peak_snapshot) return nullptr;
  const uint64_t process = debuggee->live_process();
  const std::optional<TimelineLog::Stop> stop = stepping->peak->log().pending_stop();
  const bool stands_there =
      process == stepping->process && stop && stop->block == stepping->peak_block;
  return stands_there || process == 0 ? stepping->peak_snapshot.get() : nullptr;
}

uint64_t count_python_children(const Target& target) {
  if (!target.is_local()) return 0;
  const auto parent = static_cast<pid_t>(target.pid());
  const auto is_python_child = [&](pid_t pid) {
    if (pid == parent) return false;
    const Result<std::unique_ptr<Target>> child =
        LocalProcess::open(pid, LocalProcess::StoppedBy::Us);
    return child && may_run_python(**child) && !has_exited(pid);
  };
  return name_tree(parent, is_python_child).size();
}

Result<Snapshot> capture_and_count_children(Target& target, Progress& progress,
                                            const CaptureOptions& options) {
  Result<Snapshot> snapshot = capture(target, progress, options);
  if (snapshot) snapshot->process.python_children = count_python_children(target);
  return snapshot;
}

Result<Snapshot> open_source(const Request& request, Host& host) {
  if (!request.file.empty()) return load_snapshot(request.file, host.progress());
  if (const Snapshot* peak =
          request.pid || !request.core.empty() ? nullptr : peak_in_debugger(host))
    return *peak;
  const Result<std::unique_ptr<Target>> target = request.core.empty()
                                                     ? host.open_process(request.pid)
                                                     : open_dump(request.core, request.binaries);
  if (!target) return fail(target.error());
  if (const std::optional<DumpFile> dump = (*target)->dump()) {
    if (const Result<> spared = check_output_spares(request, dump->path); !spared)
      return fail(spared.error());
  }
  const Stepping* stepping = stepping_of(host, **target);
  Result<Snapshot> snapshot = capture_and_count_children(**target, host.progress(),
                                                         {.births = Births{stepping != nullptr}});
  if (snapshot && stepping != nullptr) stepping->watcher.counts().add_to(*snapshot);
  return snapshot;
}

LeakReport reviewed_leaks(const Snapshot& snapshot, const Request& request, Host& host) {
  LeakReport report = diagnose(snapshot, leak_options(request), host.progress());
  review(report, request);
  add_patches(snapshot, report.findings, request, host.progress());
  return report;
}

void add_patches(const Snapshot& snapshot, std::span<Finding> findings, const Request& request,
                 Progress& progress) {
  if (request.wants_patches) add_safe_patches(snapshot, findings, progress, request.python);
}

void review(LeakReport& report, const Request& request) {
  report.review = {request.suppressions, request.check, request.all};
  std::vector<Suppression>& entries = report.review.suppressions;
  std::ranges::move(suppress(report.findings, entries), std::back_inserter(report.warnings));
  std::ranges::move(describe_unmatched(entries), std::back_inserter(report.warnings));
}

ExitStatus confirm(const Snapshot& snapshot, const Request& request, Host& host, uint64_t bytes,
                   std::string_view contents) {
  std::string text =
      fmt::format("Wrote {}: {}, {}.\n", printable(request.output), contents, format_bytes(bytes));
  for (const std::string& warning : snapshot.process.warnings)
    text += fmt::format("Warning: {}\n", warning);
  host.print(request.json ? written_to_json(snapshot, request.output, bytes) : text);
  return ExitStatus::Done;
}

Result<> check_output_spares(const Request& request, const std::string& source) {
  std::error_code missing;
  if (!std::filesystem::equivalent(source, request.output, missing)) return {};
  return fail(fmt::format("The output would replace {}, which is being read.", source),
              "Give --output another name.");
}

Result<> check_output(const Request& request) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status status = fs::status(request.output, ignored);
  if (request.output.empty() || fs::is_other(status)) return {};
  const fs::path folder = fs::absolute(request.output, ignored).parent_path();
  const bool is_still_to_be_made =
      !request.save.empty() && !fs::exists(folder, ignored) &&
      (folder / "").lexically_normal() ==
          (fs::absolute(request.save, ignored) / "").lexically_normal();
  if (is_still_to_be_made) return {};
  if (!fs::is_directory(status) && ::access(folder.c_str(), W_OK) == 0) return {};
  return fail(fmt::format("Cannot write {}: {}.", request.output,
                          describe_errno(fs::is_directory(status) ? EISDIR : errno)),
              "Give --output a file in a folder that exists, and that you can write to.");
}

}  // namespace unpin
