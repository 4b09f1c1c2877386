#include <fmt/format.h>

#include "commands/delivery.h"
#include "commands/recorder.h"
#include "commands/step_verbs.h"
#include "formats/step_files.h"

namespace unpin {

Result<ExitStatus> run_diff(const Request& request, Host& host) {
  Result<std::vector<StepFile>> files = series_of(request.operands);
  if (!files) return fail(files.error());
  for (const StepFile& file : *files) {
    if (const Result<> spared = check_output_spares(request, file.path); !spared)
      return fail(spared.error());
  }
  if (request.pid || (files->size() == 1 && host.has_selected_process()))
    files->push_back({files->empty() ? 1 : files->back().step + 1});
  const uint64_t warmup = std::max<uint64_t>(request.warmup.value_or(1), 1);
  if (files->size() <= warmup) {
    return fail(
        fmt::format("`diff` needs a snapshot after the warm-up, so {} or more.", warmup + 1),
        "Give .unpin files, the oldest first, or the folder that --save wrote.");
  }
  Series series;
  for (const StepFile& file : std::span(*files).subspan(warmup - 1)) {
    Result<Snapshot> snapshot = open_source({.pid = request.pid, .file = file.path}, host);
    if (!snapshot) return fail(snapshot.error());
    series.add(std::make_shared<const Snapshot>(std::move(*snapshot)),
               {.number = file.step, .is_warmup = series.steps().empty(), .file = file.path},
               host.progress());
  }
  return deliver_steps(series, report_on(series, request, {}, host.progress()), request, host);
}

}  // namespace unpin
