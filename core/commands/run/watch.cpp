#include <fmt/format.h>

#include <thread>

#include "capture/capture.h"
#include "capture/target/proc_files.h"
#include "commands/delivery.h"
#include "commands/run/recorder.h"
#include "commands/run/step_verbs.h"
#include "commands/run/threshold.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kUsualInterval = 5000ms, kWatchPoll = 20ms;
constexpr uint64_t kUsualKeep = 3;

class Watcher {
 public:
  Watcher(const Request& request, Host& host, Recorder& recorder,
          std::optional<Threshold> threshold)
      : request_(request),
        host_(host),
        recorder_(recorder),
        threshold_(threshold),
        pid_(static_cast<pid_t>(*request.pid)) {}

  /// Returns when the process has ended or the steps are done.
  Result<> run() {
    for (uint64_t step = 1; !request_.steps || recorder_.measured() < *request_.steps; ++step) {
      if (Result<> waited = wait(); !waited || has_exited(pid_)) return waited;
      if (recorder_.wants(step)) {
        Result<Snapshot> snapshot = open_source(request_, host_);
        if (!snapshot) return has_exited(pid_) ? Result<>() : fail(snapshot.error());
        recorder_.record(std::move(*snapshot), step, host_.progress());
        host_.remark(describe_last_step(recorder_.series().steps()));
      }
      due_ = Clock::now() + request_.every.value_or(kUsualInterval);
    }
    return {};
  }

 private:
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
  Result<Recorder> recorder =
      check_output(request)
          .and_then([&] { return host.open_process(request.pid); })
          .and_then([](const std::unique_ptr<Target>& target) { return check_readable(*target); })
          .and_then([&] {
            return threshold ? threshold->is_reached(static_cast<pid_t>(*request.pid)) : true;
          })
          .and_then([&](bool) { return Recorder::open(request, folder, keep); });
  if (!recorder) return fail(recorder.error());

  Result<> watched;
  try {
    watched = Watcher(request, host, *recorder, threshold).run();
  } catch (const Interrupted&) {
    if (recorder->is_empty()) throw;
  }
  if (recorder->is_empty()) {
    if (!watched) return fail(watched.error());
    return fail(
        fmt::format("Process {} ended before a snapshot was taken.", *request.pid),
        threshold ? "Give --when a lower threshold." : "Give a shorter --warmup or --every.");
  }
  Progress to_the_end;
  StepsReport report = recorder->report(request, false, to_the_end);
  if (has_exited(static_cast<pid_t>(*request.pid)))
    report.warnings.push_back(fmt::format("Process {} has ended.", *request.pid));
  if (!folder.empty()) host.remark(fmt::format("The snapshots are in {}.", folder));
  const Result<ExitStatus> status = deliver_steps(recorder->series(), report, request, host);
  if (!watched) return fail(watched.error());
  return recorder->save_error() ? fail(*recorder->save_error()) : status;
}

}  // namespace unpin
