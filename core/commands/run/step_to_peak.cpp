#include <fmt/format.h>

#include "commands/debuggee.h"
#include "commands/delivery.h"
#include "commands/run/step_verbs.h"
#include "report/json/peak_json.h"
#include "report/text/peak_text.h"

namespace unpin {
namespace {

/// Runs until the highest moment so far comes again, or something else stops the program.
Result<Debuggee::Stop> run_to_recurrence(PeakHunt& hunt, Host& host) {
  using At = Debuggee::Stop::At;
  while (true) {
    Result<Debuggee::Stop> stop = host.debuggee()->run_to_next_step(host.progress());
    if (!stop || stop->at == At::Exit || stop->at == At::Other) return stop;
    const std::optional<TimelineLog::Stop> pending = hunt.log().pending_stop();
    if (stop->at != At::Allocation || !pending) continue;
    hunt.consider(*pending, [&] {
      return host.open_process(std::nullopt).and_then([&](const std::unique_ptr<Target>& target) {
        return capture(*target, host.progress());
      });
    });
    if (pending->cause == sampler::StopCause::Recurrence) return stop;
  }
}

}  // namespace

Result<ExitStatus> step_to_peak(const Request& request, Host& host) try {
  using At = Debuggee::Stop::At;
  Stepping& stepping = *host.debuggee()->stepping();
  if (!stepping.peak) {
    return fail("The timeline is recorded from the start of a program, and this one is running.",
                "End it with `process kill` and give this command again.");
  }
  const Result<Debuggee::Stop> stop = run_to_recurrence(*stepping.peak, host);
  if (!stop) return fail(stop.error());
  if (stop->at == At::Other) {
    host.print(
        fmt::format("Stopped before the peak: {}. `unpin step --peak` goes on.\n", stop->reason));
    return ExitStatus::Done;
  }
  const bool has_ended = stop->at == At::Exit;
  const Result<PeakMomentReport> found =
      stepping.peak->conclude(request, has_ended && stop->status == 0, host.progress());
  if (!found) return fail(found.error());
  stepping.peak_snapshot = found->snapshot;
  stepping.peak_block = stepping.peak->log().pending_stop().value_or(TimelineLog::Stop()).block;
  Result<ExitStatus> delivered = deliver(*found->snapshot, found->report, request, host);
  if (request.json) return delivered;
  host.print(has_ended
                 ? fmt::format("\nThe program has exited with status {}. That was its peak.\n",
                               stop->status)
                 : "\nThe program stands in this allocation, its highest so far. `bt` shows the "
                   "native stack, and `unpin step --peak` goes on.\n");
  return delivered;
} catch (const Interrupted&) {
  host.print("Interrupted before the peak. `unpin step --peak` goes on.\n");
  return ExitStatus::Done;
}

}  // namespace unpin
