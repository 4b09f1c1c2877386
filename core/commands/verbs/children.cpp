#include <fmt/format.h>

#include <filesystem>

#include "base/text.h"
#include "capture/capture.h"
#include "capture/target/proc_files.h"
#include "commands/delivery.h"
#include "commands/verbs/job_verbs.h"
#include "launch/process_tree.h"
#include "report/ranks/job_formats.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

struct Tree {
  std::vector<NamedProcess> processes;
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
  const auto is_python = [&](pid_t pid) {
    const Result<std::unique_ptr<Target>> target = host.open_process(pid);
    return target && may_run_python(**target) && !has_exited(pid);
  };
  Tree tree{name_tree(static_cast<pid_t>((*root)->pid()), is_python)};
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
    const Result<Snapshot> snapshot =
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
