#include <fmt/format.h>

#include <filesystem>

#include "base/text.h"
#include "capture/capture.h"
#include "capture/target/proc_files.h"
#include "commands/delivery.h"
#include "commands/verbs/job_verbs.h"
#include "launch/process_tree.h"
#include "report/json/host_json.h"
#include "report/ranks/job_formats.h"
#include "report/text/host_text.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

struct Tree {
  std::vector<NamedProcess> processes;
  std::vector<pid_t> without_python;
  std::vector<Unreadable> unreadable;
  std::vector<std::string> warnings;
};

/// From here, a rank that has ended looks like one on another machine.
void warn_of_absent_ranks(Tree& tree) {
  uint64_t present = 0;
  uint64_t size = 0;
  for (const NamedProcess& process : tree.processes) {
    present += uint64_t{process.name.is_rank()};
    size = std::max(size, process.name.ranks.value_or(0));
  }
  if (present >= size) return;
  tree.warnings.push_back(fmt::format(
      "This is {} of the job's {} ranks. The others have ended, or run elsewhere.", present, size));
}

/// The processes that run Python, or may.
Result<Tree> find_pythons(const Request& request, Host& host) {
  if (!request.file.empty() || !request.core.empty()) {
    return fail("--children reads running processes.",
                "Give --pid PID; `unpin merge` reports on several files.");
  }
  const Result<std::unique_ptr<Target>> root = host.open_process(request.pid);
  if (!root) return fail(root.error());
  if (!(*root)->is_local()) {
    return fail("--children reads processes of this machine.",
                "Give --pid PID, on the machine where it runs.");
  }
  Tree tree;
  const auto is_python = [&](pid_t pid) {
    const Result<std::unique_ptr<Target>> target = host.open_process(pid);
    const bool runs_python = target && may_run_python(**target);
    if (!runs_python) tree.without_python.push_back(pid);
    return runs_python && !has_exited(pid);
  };
  tree.processes = name_tree(static_cast<pid_t>((*root)->pid()), is_python);
  if (tree.processes.empty()) {
    return fail(fmt::format("Neither process {} nor any under it runs Python.", (*root)->pid()),
                "Give the id of the launcher, or of the script that started the job.");
  }
  warn_of_absent_ranks(tree);
  return tree;
}

/// Captures one process at a time, so that memory does not grow with their number.
template <typename Use>
void for_each_snapshot(Tree& tree, Host& host, Use use) {
  for (const NamedProcess& process : tree.processes) {
    Result<Snapshot> snapshot =
        host.open_process(process.pid).and_then([&](const std::unique_ptr<Target>& target) {
          return capture(*target, host.progress());
        });
    const Result<> used = snapshot ? use(process, *snapshot) : fail(snapshot.error());
    if (used) continue;
    // Workers come and go.
    if (!snapshot && !process.name.is_rank() && has_exited(process.pid)) {
      tree.warnings.push_back(fmt::format("Process {} ended before it was read.", process.pid));
    } else {
      tree.unreadable.push_back({process.name.describe(), used.error()});
    }
  }
}

}  // namespace

Result<ExitStatus> run_leaks_of_children(const Request& request, Host& host) {
  Result<Tree> tree = check_output(request).and_then([&] { return find_pythons(request, host); });
  if (!tree) return fail(tree.error());
  const MergeOptions options = merge_options(request, host);
  Merger merger(options.leaks.min_bytes, options.review);
  for_each_snapshot(*tree, host, [&](const NamedProcess& process, const Snapshot& snapshot) {
    MemberReport report = summarise(snapshot, options, host.progress());
    report.member.name = process.name;
    merger.add(std::move(report));
    return Result<>();
  });
  JobReport report = std::move(merger).finish();
  report.unreadable = std::move(tree->unreadable);
  std::ranges::move(tree->warnings, std::back_inserter(report.warnings));
  if (report.members.empty() && report.unreadable.empty())
    return fail(exited_during_capture(tree->processes.front().pid));
  return deliver_job(report, request, host);
}

Result<ExitStatus> run_memory_of_children(const Request& request, Host& host) {
  Result<Tree> tree = check_output(request).and_then([&] { return find_pythons(request, host); });
  if (!tree) return fail(tree.error());
  std::optional<Snapshot> first;
  HostSummary family;
  std::vector<HostReport::Member> members;
  for_each_snapshot(*tree, host, [&](const NamedProcess& process, Snapshot& snapshot) {
    RetentionGraph retention(snapshot, host.progress());
    HostSummary own = summarise_host(retention, true);
    const HostTotals& totals = snapshot.host->totals.front();
    members.push_back({process.name.describe(), snapshot.process.pid, totals.resident_bytes,
                       totals.proportional_bytes});
    for (const std::string& warning : snapshot.process.warnings)
      tree->warnings.push_back(fmt::format("In {}: {}", process.name.describe(), warning));
    if (first) {
      family.add(std::move(own));
    } else {
      family = std::move(own);
      first = std::move(snapshot);
    }
    return Result<>();
  });
  if (!first) {
    return fail(tree->unreadable.empty() ? exited_during_capture(tree->processes.front().pid)
                                         : tree->unreadable.front().error);
  }
  for (const pid_t pid : tree->without_python)
    family.foreign_bytes +=
        proc_number(read_or_empty(proc_path(pid, "smaps_rollup")), "Pss") * 1024;
  family.totals.resident_bytes += family.foreign_bytes;
  HostReport report = report_on_host(family, limit_of(request, kHoldersOfEachLine));
  report.members = std::move(members);
  std::ranges::move(tree->warnings, std::back_inserter(report.warnings));
  Result<ExitStatus> status = deliver(*first, report, request, host);
  if (!status || tree->unreadable.empty()) return status;
  return fail(fmt::format("{} of {} processes could not be read, and are not counted. {}",
                          tree->unreadable.size(), tree->processes.size(),
                          tree->unreadable.front().error.cause),
              tree->unreadable.front().error.remedy);
}

Result<ExitStatus> run_snapshot_of_children(const Request& request, Host& host) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(request.output, ignored);
  if (is_other(status) || request.output.starts_with("/dev/std")) {
    return fail("--children writes a file for each process, so it cannot write to a stream.",
                "Give --output FILE.unpin, or a folder.");
  }
  Request named = request;
  if (is_directory(status)) named.output = std::filesystem::path(request.output) / "snapshot.unpin";
  Result<Tree> tree = check_output(named).and_then([&] { return find_pythons(request, host); });
  if (!tree) return fail(tree.error());

  SavedTree saved;
  for_each_snapshot(*tree, host, [&](const NamedProcess& process, const Snapshot& snapshot) {
    const std::string path = process.name.put_in(named.output);
    return save_snapshot(snapshot, path, host.progress()).map([&](uint64_t bytes) {
      saved.files.push_back(
          {process.name, snapshot.process.pid, path, bytes, snapshot.node_count()});
      for (const std::string& warning : snapshot.process.warnings)
        saved.warnings.push_back(fmt::format("In {}: {}", process.name.describe(), warning));
    });
  });
  saved.unreadable = std::move(tree->unreadable);
  std::ranges::move(tree->warnings, std::back_inserter(saved.warnings));
  if (saved.files.empty()) {
    return fail(saved.unreadable.empty() ? exited_during_capture(tree->processes.front().pid)
                                         : saved.unreadable.front().error);
  }
  host.print(request.json ? to_json(saved) : to_text(saved));
  if (saved.unreadable.empty()) return ExitStatus::Done;
  return fail(fmt::format("{} of {} processes could not be saved.", saved.unreadable.size(),
                          tree->processes.size()),
              saved.unreadable.front().error.remedy);
}

}  // namespace unpin
