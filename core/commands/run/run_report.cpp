#include "commands/run/run_report.h"

#include <fmt/format.h>

#include <cstring>

#include "base/text.h"
#include "commands/delivery.h"
#include "launch/program.h"

namespace unpin {
namespace {

Error explain_no_snapshot(const RunRecord& run, const ProgramEnd& end) {
  if (const std::optional<Error> error = run.error ? run.error : run.agent.refusal()) return *error;
  Error error = run.agent.explain_no_step();
  if (run.track().passes != 0) {
    error = {fmt::format("The program made {}, fewer than the warm-up.",
                         counted(run.track().passes, "step")),
             "Give a smaller --warmup, or let it run longer."};
  } else if (is_timed(run.request) && run.agent.has_started()) {
    error = {"The program ended before the first snapshot.", "Give a shorter --every, or --at."};
  }
  if (end.failed()) error.cause = failure_of(end, "").cause + " " + error.cause;
  return error;
}

Result<ExitStatus> deliver_without_steps(const RunRecord& run, const ProgramEnd& end,
                                         bool ran_to_its_end) {
  if (!run.agent.has_started()) {
    return fail("The command started no Python that unpin could follow.",
                "Give `-- python repro.py`, without -I, -E or -S.");
  }
  const Request& request = run.request;
  const Result<std::optional<PeakMomentReport>> peak = peak_of_run(run, ran_to_its_end);
  const SteplessReport report{run.gpu.report(false), end, peak.value_or(std::nullopt)};
  if (!peak && !report.moment) {
    return fail((end.failed() ? failure_of(end, "").cause + " " : "") + peak.error().cause,
                peak.error().remedy);
  }
  if (run.gpu.error() && !report.moment) return fail(*run.gpu.error());
  Result<ExitStatus> delivered =
      deliver(request.json ? to_json(report)
                           : to_text(report, {colour_for(request, run.host), run.host.editor_aids}),
              request, run.host,
              report.moment ? status_of(report.moment->leaks, request) : ExitStatus::Done);
  if (run.gpu.error()) return fail(*run.gpu.error());
  if (delivered && end.failed()) return fail(failure_of(end, "Its own messages are above."));
  return delivered;
}

void add_warnings(const RunRecord& run, StepsReport& report) {
  std::vector<std::string>& warnings = report.warnings;
  const Request& request = run.request;
  if (request.prove && !run.proofs)
    warnings.emplace_back("Nothing was proved: the program ended without warning.");
  if (request.steps && run.track().recorder.measured() < *request.steps) {
    warnings.push_back(fmt::format("The program made {} of the {} after the warm-up.",
                                   run.track().recorder.measured(),
                                   counted(*request.steps, "step")));
  }
  if (run.agent.has_lost_track() && !Program::was_told_to_stop()) {
    (request.at.empty() ? report.doubts : warnings)
        .emplace_back(
            "Later steps may be missing: a debugger, a signal handler's exception or a "
            "RecursionError removed the trace function that unpin needs before Python 3.12. Call "
            "unpin.step() instead.");
  }
  if (run.track().passes == 1 && !request.at.empty() && !request.every) {
    warnings.push_back(
        fmt::format("'{}' was passed once. If it is compiled, as by jax.jit, give --at the line "
                    "that calls it.",
                    printable(request.at)));
  }
}

}  // namespace

Error failure_of(const ProgramEnd& end, std::string_view remedy) {
  return {end.signal != 0 ? fmt::format("The program was ended by signal {} ({}).", end.signal,
                                        ::strsignal(end.signal))
                          : fmt::format("The program failed with status {}.", end.status),
          std::string(remedy)};
}

Result<std::optional<PeakMomentReport>> peak_of_run(const RunRecord& run, bool ran_to_its_end) {
  if (!run.request.peak) return std::nullopt;
  Progress quiet;
  return run.peak->conclude(run.request, ran_to_its_end, quiet);
}

Result<StepsReport> report_on_run(const RunRecord& run, const ProgramEnd& end,
                                  bool ran_to_its_end) {
  const Recorder& recorder = run.track().recorder;
  if (recorder.is_empty() || run.agent.refusal()) return fail(explain_no_snapshot(run, end));

  Progress quiet;
  StepsReport report =
      run.report ? *run.report : recorder.report(run.request, ran_to_its_end, quiet);
  report.program = end;
  report.moment = run.gpu.report(true);
  if (const Result<std::optional<PeakMomentReport>> peak = peak_of_run(run, ran_to_its_end)) {
    report.peak = *peak;
  } else {
    report.warnings.push_back(peak.error().cause + " " + peak.error().remedy);
  }
  report.proofs = run.proofs;
  for (const Proof& proof : run.proofs.value_or(std::vector<Proof>())) {
    if (!proof.holds()) continue;
    Finding& finding = report.findings[proof.finding - 1];
    finding.confidence = Confidence::Proven;
    finding.evidence.insert(finding.evidence.begin(),
                            fmt::format("Cutting it in the running program freed {}.",
                                        format_bytes(*proof.freed_bytes)));
  }
  run.family.add_to(report, ran_to_its_end, quiet);
  add_warnings(run, report);
  return report;
}

Result<ExitStatus> deliver_run(const RunRecord& run, const ProgramEnd& end, bool ran_to_its_end) {
  const Recorder& recorder = run.track().recorder;
  const bool needs_no_steps = run.request.peak && run.request.at.empty();
  if (recorder.is_empty() && (run.gpu.stands_alone() || needs_no_steps) && !run.agent.refusal() &&
      !run.error)
    return deliver_without_steps(run, end, ran_to_its_end);
  const Result<StepsReport> report = report_on_run(run, end, ran_to_its_end);
  if (!report) return fail(report.error());
  Result<ExitStatus> delivered =
      deliver_steps(recorder.series().last(), *report, run.request, run.host);
  if (const std::optional<Error> error = run.error ? run.error : recorder.save_error())
    return fail(*error);
  if (run.gpu.error()) return fail(*run.gpu.error());
  if (delivered && end.failed())
    return fail(failure_of(end, "The report covers the steps that it made before that."));
  return delivered;
}

}  // namespace unpin
