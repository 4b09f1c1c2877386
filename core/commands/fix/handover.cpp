#include "commands/fix/handover.h"

#include "commands/delivery.h"
#include "commands/run/run_report.h"

namespace unpin {

Result<> check_outputs_spare_source(const Request& request, const Repairs& repairs) {
  for (const Patch* patch : {&repairs.own, &repairs.upstream}) {
    for (const auto& file : patch->files()) {
      if (Result<> spared = check_output_spares(request, file->path); !spared) return spared;
    }
  }
  return {};
}

Result<> write_source(const Request& request, Repairs& repairs) {
  Result<> stored = check_outputs_spare_source(request, repairs);
  if (!stored || !request.write || repairs.was_interrupted) return stored;
  stored = write_patch(repairs.own);
  repairs.is_written = stored && !repairs.own.edits.empty();
  return stored;
}

Result<> check_ending(const Repairs& repairs, const ProgramEnd& end) {
  if (repairs.was_interrupted)
    return fail("Interrupted.", "No source file was changed. The report has the trials so far.");
  if (!end.failed()) return {};
  return fail(failure_of(end, "The report covers the steps that it made before that."));
}

}  // namespace unpin
