#include <fmt/format.h>

#include <filesystem>

#include "base/installation.h"
#include "base/text.h"
#include "commands/debuggee.h"
#include "commands/delivery.h"
#include "commands/run/catch_count.h"
#include "commands/run/final_snapshot.h"
#include "commands/run/followed_process.h"
#include "commands/run/step_verbs.h"
#include "snapshot/file/step_files.h"

namespace unpin {
namespace {

using At = Debuggee::Stop::At;

Result<Debuggee*> debuggee_of(Host& host, std::string_view verb) {
  if (Debuggee* debuggee = host.debuggee()) return debuggee;
  return fail(fmt::format("`{}` works in LLDB, which keeps the program between commands.", verb),
              "In a shell, use `unpin run --at WHERE -- python repro.py`, or `unpin diff`.");
}

/// Starts a series, of the live process or of a new one.
Result<> begin(const Request& request, std::span<const std::string> command, Debuggee& debuggee) {
  Result<Agent> agent = Agent::unpack(request.at);
  if (!agent) return fail(agent.error());
  if (!request.no_native_stacks) agent->preload_sampler(folder_of_libraries());
  if (Result<> prepared = prepare_for_gpu(request, *agent); !prepared) return prepared;
  Result<Recorder> recorder =
      Recorder::open(request, request.save.empty() ? agent->folder() + "/steps" : request.save);
  if (!recorder) return fail(recorder.error());
  Result<std::optional<PeakHunt>> peak = std::nullopt;
  if (debuggee.live_process() == 0) {
    peak = PeakHunt::prepare(request, *agent, sampler::Stops::ForDebugger);
    if (!peak) return fail(peak.error());
    const Result<> ready = finds_step(request) ? agent->leave("scout", "") : Result<>();
    if (Result<> launched = ready.and_then([&] { return debuggee.launch(command, *agent); });
        !launched)
      return launched;
  }
  debuggee.stepping() = std::make_unique<Stepping>(debuggee.live_process(), std::move(*agent),
                                                   std::move(*recorder), std::move(*peak));
  return {};
}

/// Steps at another place cannot be compared with those so far. Returns whether it has moved.
bool follow_place(Stepping& stepping, Host& host) {
  const std::optional<StepPlace> place = stepping.agent.take_place();
  if (!place) return false;
  host.announce(fmt::format("A step is {}{}.", stepping.recorder.is_empty() ? "" : "now ",
                            place->description));
  stepping.place = *place;
  stepping.recorder.remove_files();
  stepping.recorder =
      stepping.recorder.sibling(stepping.recorder.folder(), stepping.recorder.rank());
  stepping.workers.remove_files();
  stepping.workers = {};
  stepping.watcher = {};
  return true;
}

StepsReport report_on_stepping(const Stepping& stepping, const Request& request,
                               Progress& progress) {
  StepsReport report = stepping.recorder.report(request, stepping.ended_well, progress);
  if (stepping.place.is_chosen())
    report.chosen_step = {stepping.place.description, stepping.place.at};
  report.role = {.name = request.rank.value_or(ProcessName()),
                 .pid = stepping.recorder.series().last().process.pid};
  stepping.workers.add_to(report, request, progress);
  return report;
}

/// Takes the snapshot of the step at which the program stands, and those of its workers.
Result<> record_stop(uint64_t step, const Request& request, Host& host) {
  Stepping& stepping = *host.debuggee()->stepping();
  Result<Snapshot> snapshot = host.open_process(std::nullopt).and_then([&](auto target) {
    return stepping.watcher.look(stepping.agent, *target, host.progress());
  });
  if (!snapshot) return fail(snapshot.error());
  const auto pid = static_cast<pid_t>(snapshot->process.pid);
  const bool reads_children =
      !request.no_children && std::exchange(snapshot->process.python_children, 0) != 0;
  stepping.recorder.record(std::move(*snapshot), step, host.progress());
  stepping.workers.retire_ended(request, host.progress());
  if (reads_children) stepping.workers.look(pid, step, stepping.recorder, host, host.progress());
  stepping.watcher.consider(stepping.agent, stepping.recorder, request);
  if (stepping.recorder.save_error()) return fail(*stepping.recorder.save_error());
  return {};
}

/// Takes `count` snapshots. Returns what to tell the user if the program stops short of that.
Result<std::string> advance(uint64_t count, const Request& request, Host& host) try {
  Stepping& stepping = *host.debuggee()->stepping();
  for (uint64_t taken = 0; taken < count;) {
    const Result<Debuggee::Stop> stop = host.debuggee()->run_to_next_step(host.progress());
    if (!stop) return fail(stop.error());
    if (stop->at == At::Other)
      return fmt::format("Stopped before the next step: {}. `unpin step` goes on.", stop->reason);
    if (stop->at == At::Exit) {
      if (stepping.recorder.is_empty() || stepping.agent.refusal())
        return fail(stepping.agent.explain_no_step());
      stepping.ended_well = stop->status == 0;
      return fmt::format("The program has exited with status {}.", stop->status);
    }
    if (stop->at == At::Step && follow_place(stepping, host)) taken = 0;
    if (stop->at == At::Allocation || !stepping.recorder.wants(stop->step)) continue;
    if (const Result<> recorded = record_stop(stop->step, request, host); !recorded)
      return fail(recorded.error());
    if (++taken < count) host.remark(describe_last_step(stepping.recorder.series().steps()));
  }
  return "";
} catch (const Interrupted&) {
  return "Interrupted before the next step. `unpin step` goes on.";
}

Result<ExitStatus> advance_and_report(uint64_t count, const Request& request, Host& host) {
  const Stepping& stepping = *host.debuggee()->stepping();
  const std::string place = stepping.place.at;
  const size_t before = stepping.recorder.series().steps().size();
  const Result<std::string> news = advance(count, request, host);
  if (!news) return fail(news.error());
  const size_t taken =
      stepping.recorder.series().steps().size() - (stepping.place.at == place ? before : 0);
  if (stepping.recorder.is_empty() || (taken == 0 && !request.json && request.output.empty())) {
    if (request.json) return fail(*news, "There is no step to report yet.");
    host.print(*news + "\n");
    return ExitStatus::Done;
  }
  Progress to_the_end;
  StepsReport report = report_on_stepping(stepping, request, to_the_end);
  report.only_last_step = taken == 1 && !request.all;
  if (report.only_last_step && !request.json) {
    std::erase_if(report.findings, [](const Finding& finding) {
      return finding.verdict == Verdict::Held && !rises_repeatedly(finding.growth->trend);
    });
  }
  if (!news->empty()) report.warnings.push_back(*news);
  offer_to_catch(*host.debuggee(), report.findings);
  return deliver_steps(stepping.recorder.series().last(), report, request, host);
}

}  // namespace

Result<ExitStatus> run_in_debugger(const Request& request, Host& host) {
  Debuggee& debuggee = *host.debuggee();
  if (request.prove || request.every) {
    return fail(fmt::format("--{} is for a shell; in LLDB you decide when to go on.",
                            request.prove ? "prove" : "every"),
                "Leave it out, or give the same command to `unpin` in a shell.");
  }
  if (request.on_oom)
    return fail("--on-oom is for a shell.", "Give the same command to `unpin` in a shell.");
  if (debuggee.live_process() != 0)
    return fail("LLDB has a process already.", "End it with `process kill`, or use `unpin step`.");
  return check_output(request)
      .and_then([&] { return begin(request, request.operands, debuggee); })
      .and_then([&] {
        return request.peak ? step_to_peak(request, host)
                            : advance_and_report(1 + request.steps.value_or(0), request, host);
      });
}

Result<ExitStatus> run_step(const Request& request, Host& host) {
  const Result<Debuggee*> found = debuggee_of(host, "step");
  if (!found) return fail(found.error());
  Debuggee& debuggee = **found;
  const uint64_t count =
      request.operands.empty() ? 1 : parse_number(request.operands[0]).value_or(0);
  if (count == 0 || request.operands.size() > 1)
    return fail("`step` takes a number of steps, from 1.", "See `unpin help step`.");

  const std::unique_ptr<Stepping>& stepping = debuggee.stepping();
  const uint64_t process = debuggee.live_process();
  const bool goes_on = process != 0 && stepping != nullptr && stepping->process == process;
  if (process != 0 && !request.at.empty() && !(goes_on && stepping->agent.where() == request.at)) {
    return fail("--at is set as a program starts, and this one is running.",
                "End it with `process kill` and give this command again.");
  }
  if (process == 0 && stepping != nullptr && request.at.empty() && !request.peak) {
    return fail("The program has ended.",
                "`unpin steps` shows what it did, and `unpin run` starts it again.");
  }
  return check_output(request)
      .and_then([&] { return goes_on ? Result<>() : begin(request, {}, debuggee); })
      .and_then([&] {
        return request.peak ? step_to_peak(request, host)
                            : advance_and_report(count, request, host);
      });
}

Result<ExitStatus> run_steps(const Request& request, Host& host) {
  const Result<Debuggee*> debuggee = debuggee_of(host, "steps");
  if (!debuggee) return fail(debuggee.error());
  if (!request.operands.empty())
    return fail("`steps` takes no argument.", "`unpin diff` reports on saved steps.");
  const std::unique_ptr<Stepping>& stepping = (*debuggee)->stepping();
  if (stepping == nullptr || stepping->recorder.is_empty()) {
    return fail("There is no step yet.",
                "Start with `unpin run --at WHERE -- python repro.py`, then `unpin step`.");
  }
  StepsReport report = report_on_stepping(*stepping, request, host.progress());
  offer_to_catch(**debuggee, report.findings);
  return deliver_steps(stepping->recorder.series().last(), report, request, host);
}

Result<std::vector<std::string>> series_to_view(const Request& request, Host& host) {
  std::vector<std::string> paths = request.operands;
  if (!request.file.empty()) paths.insert(paths.begin(), request.file);
  std::error_code ignored;
  if (paths.size() > 1 || std::filesystem::is_directory(request.file, ignored)) {
    if (!request.output.empty())
      return fail("--output saves one snapshot, and this is a series.", "Leave it out.");
    return series_of(paths).map([](const std::vector<StepFile>& files) {
      std::vector<std::string> ordered(files.size());
      std::ranges::transform(files, ordered.begin(), &StepFile::path);
      return ordered;
    });
  }
  Debuggee* debuggee = host.debuggee();
  if (!paths.empty() || request.pid || !request.core.empty() || !request.output.empty() ||
      debuggee == nullptr || peak_in_debugger(host) != nullptr)
    return std::vector<std::string>();
  const std::unique_ptr<Stepping>& stepping = debuggee->stepping();
  const uint64_t process = debuggee->live_process();
  if (stepping != nullptr && (process == 0 || process == stepping->process)) {
    for (const Step& step : stepping->recorder.series().steps()) paths.push_back(step.file);
  }
  return paths;
}

}  // namespace unpin
