#include <fmt/format.h>

#include <array>

#include "base/parallel.h"
#include "capture/target/proc_files.h"
#include "commands/delivery.h"
#include "commands/run/recorder.h"
#include "commands/run/step_verbs.h"
#include "snapshot/file/step_files.h"

namespace unpin {
namespace {

/// Adds the first of `files`, and the second with it if both can be studied at once. Returns how
/// many that was.
Result<size_t> add_next(std::span<const StepFile> files, Series& series, const Request& request,
                        Host& host) {
  constexpr uint64_t kMemoryForObject = 512;
  std::vector<std::shared_ptr<const Snapshot>> snapshots;
  for (const StepFile& file : files.first(std::min<size_t>(files.size(), 2))) {
    Result<Snapshot> snapshot = open_source({.pid = request.pid, .file = file.path}, host);
    if (!snapshot) return fail(snapshot.error());
    snapshots.push_back(std::make_shared<const Snapshot>(std::move(*snapshot)));
    if (snapshots.front()->node_count() * kMemoryForObject > spare_memory()) break;
  }
  std::array<std::optional<StepAnalysis>, 2> analyses;
  side_by_side(
      host.progress(), [&] { analyses[0].emplace(snapshots[0], host.progress()); },
      [&](Progress& own) {
        if (snapshots.size() == 2) analyses[1].emplace(snapshots[1], own);
      },
      "finding holders");
  for (size_t index = 0; index < snapshots.size(); ++index) {
    const StepFile& file = files[index];
    series.add(std::move(analyses[index]).value(),
               {.number = file.step, .is_warmup = series.steps().empty(), .file = file.path});
  }
  return snapshots.size();
}

}  // namespace

Result<Series> read_series(const Request& request, Host& host) {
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
        fmt::format("A series needs a snapshot after the warm-up, so {} or more.", warmup + 1),
        "Give .unpin files, the oldest first, or the folder that --save wrote.");
  }
  Series series;
  for (std::span rest = std::span(*files).subspan(warmup - 1); !rest.empty();) {
    const Result<size_t> added = add_next(rest, series, request, host);
    if (!added) return fail(added.error());
    rest = rest.subspan(*added);
  }
  return series;
}

Result<ExitStatus> run_diff(const Request& request, Host& host) {
  return read_series(request, host).and_then([&](const Series& series) {
    return deliver_steps(series.last(), report_on(series, request, {}, host.progress()), request,
                         host);
  });
}

}  // namespace unpin
