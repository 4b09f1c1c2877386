#pragma once

#include "commands/run/final_snapshot.h"
#include "commands/run/peak_hunt.h"
#include "commands/run/recorder.h"

namespace unpin {

/// What `unpin run` has seen of its program.
struct RunRecord {
  const Request& request;
  Host& host;
  const Agent& agent;
  const Recorder& recorder;
  const FinalSnapshot& gpu;
  const std::optional<PeakHunt>& peak;
  uint64_t passes = 0;  // of the end of a step, with a snapshot or without
  std::optional<Error> error;
  std::optional<StepsReport> report;  // from before a proof's cuts
  std::optional<std::vector<Proof>> proofs;
};

Error failure_of(const ProgramEnd& end, std::string_view remedy);

/// The report on the run's steps, or why there is none.
Result<StepsReport> report_on_run(const RunRecord& run, const ProgramEnd& end, bool ran_to_its_end);

/// The report on the run's peak; nothing without --peak.
Result<std::optional<PeakMomentReport>> peak_of_run(const RunRecord& run, bool ran_to_its_end);

/// Delivers the report, or says why there is none. `ran_to_its_end` is by itself, and well.
Result<ExitStatus> deliver_run(const RunRecord& run, const ProgramEnd& end, bool ran_to_its_end);

}  // namespace unpin
