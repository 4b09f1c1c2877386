#pragma once

#include "commands/run/family.h"
#include "commands/run/final_snapshot.h"
#include "commands/run/peak_hunt.h"

namespace unpin {

/// What `unpin run` has seen of its program.
struct RunRecord {
  const Request& request;
  Host& host;
  const Agent& agent;
  Family& family;
  const FinalSnapshot& gpu;
  const std::optional<PeakHunt>& peak;
  std::optional<Error> error;
  std::optional<StepsReport> report;  // from before a proof's cuts
  std::optional<std::vector<Proof>> proofs;

  /// The steps that the report is about.
  const Track& track() const { return *family.subject().track; }
};

Error failure_of(const ProgramEnd& end, std::string_view remedy);

/// The report on the run's steps, or why there is none.
Result<StepsReport> report_on_run(const RunRecord& run, const ProgramEnd& end, bool ran_to_its_end);

/// The report on the run's peak; nothing without --peak.
Result<std::optional<PeakMomentReport>> peak_of_run(const RunRecord& run, bool ran_to_its_end);

/// Delivers the report, or says why there is none. `ran_to_its_end` is by itself, and well.
Result<ExitStatus> deliver_run(const RunRecord& run, const ProgramEnd& end, bool ran_to_its_end);

}  // namespace unpin
