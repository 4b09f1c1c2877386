#include <fmt/format.h>

#include <thread>

#include "capture/capture.h"
#include "capture/target/proc_files.h"
#include "commands/delivery.h"
#include "commands/run/step_verbs.h"
#include "commands/run/threshold.h"
#include "commands/run/workers.h"
#include "report/text/live_table.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kUsualInterval = 5000ms, kWatchPoll = 20ms;
constexpr uint64_t kUsualKeep = 3;

/// The process that was named, or if that is a script or a launcher with no Python, its first child
/// that has one.
Result<NamedProcess> first_python_of(const Request& request, Host& host) {
  const auto pid = static_cast<pid_t>(*request.pid);
  const auto check = [&](pid_t each) {
    return host.open_process(each).and_then(
        [](const auto& target) { return check_readable(*target); });
  };
  const Result<> readable = check(pid);
  if (readable) return NamedProcess{pid};
  const Result<std::unique_ptr<Target>> root = host.open_process(pid);
  if (!root || may_run_python(**root) || request.no_children) return fail(readable.error());
  const std::vector<NamedProcess> pythons =
      name_tree(pid, [&](pid_t each) { return check(each).has_value(); });
  return pythons.empty() ? Result<NamedProcess>(fail(readable.error())) : pythons.front();
}

class Watcher {
 public:
  Watcher(const Request& request, Host& host, const NamedProcess& first, Recorder& recorder,
          std::optional<Threshold> threshold)
      : request_(request),
        host_(host),
        recorder_(recorder),
        threshold_(threshold),
        pid_(first.pid),
        role_{.kind = first.name.is_rank() ? ProcessRole::Kind::Rank : ProcessRole::Kind::Main,
              .name = first.name,
              .pid = static_cast<uint64_t>(first.pid),
              .folder = recorder.folder()} {}

  /// Returns when the process has ended or the steps are done.
  Result<> run() {
    for (uint64_t step = 1; !request_.steps || recorder_.measured() < *request_.steps; ++step) {
      if (Result<> waited = wait(); !waited || has_exited(pid_)) return waited;
      if (recorder_.wants(step)) {
        if (Result<> seen = look(step); !seen) return has_exited(pid_) ? Result<>() : seen;
        show();
      }
      due_ = Clock::now() + request_.every.value_or(kUsualInterval);
    }
    return {};
  }

  StepsReport report() const {
    Progress to_the_end;
    StepsReport report = recorder_.report(request_, false, to_the_end);
    report.role = role_;
    workers_.add_to(report, request_, to_the_end);
    if (has_exited(pid_)) report.warnings.push_back(fmt::format("Process {} has ended.", pid_));
    return report;
  }

 private:
  Result<> look(uint64_t step) {
    Progress& progress = host_.progress();
    Result<> seen = host_.open_process(pid_).and_then([&](const auto& target) {
      return onlooker_.look(*target, recorder_, step, progress,
                            Onlooker::Children{request_.no_children});
    });
    if (!seen || request_.no_children) return seen;
    workers_.retire_ended(request_, progress);
    workers_.look(pid_, step, recorder_, host_, progress);
    if (const auto root = static_cast<pid_t>(*request_.pid); root != pid_)
      workers_.look(root, step, recorder_, host_, progress, [&](pid_t pid) { return pid == pid_; });
    return {};
  }

  void show() {
    std::vector<WatchedProcess> rows{{std::to_string(pid_), recorder_.series().judged_steps()}};
    for (const auto& [pid, worker] : workers_.alive()) {
      if (!worker.recorder.is_empty())
        rows.push_back({worker.role.describe(), worker.recorder.series().judged_steps()});
    }
    if (!host_.display(live_table(rows, recorder_.seconds_per_step())))
      host_.remark(describe_last_step(recorder_.series().steps()));
  }

  Result<> wait() {
    while (!has_exited(pid_)) {
      host_.progress().at(Clock::now() < due_ ? "waiting; Ctrl-C gives the report"
                                              : "waiting for the threshold");
      if (Clock::now() >= due_) {
        const Result<bool> is_time = threshold_ ? threshold_->is_reached(pid_) : true;
        if (!is_time) return fail(is_time.error());
        if (*is_time) break;
      }
      std::this_thread::sleep_for(kWatchPoll);
    }
    return {};
  }

  const Request& request_;
  Host& host_;
  Recorder& recorder_;
  std::optional<Threshold> threshold_;
  pid_t pid_;
  ProcessRole role_;
  Workers workers_;
  Onlooker onlooker_;
  Clock::time_point due_ = Clock::now();
};

}  // namespace

Result<ExitStatus> run_watch(const Request& request, Host& host) {
  if (!request.pid || !request.operands.empty())
    return fail("`watch` takes a running process.", "Give --pid PID; `unpin diff` compares files.");
  std::optional<Threshold> threshold;
  std::string folder = request.save;
  std::optional<uint64_t> keep = request.keep;
  if (!request.when.empty()) {
    const Result<Threshold> parsed = Threshold::parse(request.when);
    if (!parsed) return fail(parsed.error());
    threshold = *parsed;
    if (folder.empty()) folder = fmt::format("unpin-{}", *request.pid);
    keep = keep.value_or(kUsualKeep);
  }
  if (keep && folder.empty()) return fail("--keep is about saved snapshots.", "Add --save DIR.");
  // What can be refused is, before a wait that may take days.
  const Result<NamedProcess> first =
      check_output(request).and_then([&] { return first_python_of(request, host); });
  Result<Recorder> recorder =
      first
          .and_then([&](const NamedProcess& process) {
            return threshold ? threshold->is_reached(process.pid) : true;
          })
          .and_then([&](bool) { return Recorder::open(request, folder, keep); });
  if (!recorder) return fail(recorder.error());

  Watcher watcher(request, host, *first, *recorder, threshold);
  Result<> watched;
  try {
    watched = watcher.run();
  } catch (const Interrupted&) {
    if (recorder->is_empty()) throw;
  }
  if (recorder->is_empty()) {
    if (!watched) return fail(watched.error());
    return fail(
        fmt::format("Process {} ended before a snapshot was taken.", *request.pid),
        threshold ? "Give --when a lower threshold." : "Give a shorter --warmup or --every.");
  }
  const StepsReport report = watcher.report();
  if (!folder.empty()) host.remark(fmt::format("The snapshots are in {}.", folder));
  const Result<ExitStatus> status = deliver_steps(recorder->series().last(), report, request, host);
  if (!watched) return fail(watched.error());
  return recorder->save_error() ? fail(*recorder->save_error()) : status;
}

}  // namespace unpin
