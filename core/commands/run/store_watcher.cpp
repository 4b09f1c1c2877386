#include "commands/run/store_watcher.h"

namespace unpin {

void StoreWatcher::annotate(const Agent& agent, Snapshot& snapshot) {
  if (std::optional<StoreLog> log = agent.take_store_log())
    stores_ = ObservedStores(std::move(*log), snapshot);
  stores_.add_to(snapshot);
}

void StoreWatcher::consider(const Agent& agent, const Recorder& recorder, const Request& request) {
  // A leak is worth a finding if it reaches --min-bytes in about this many steps.
  constexpr uint64_t kHorizon = 100;
  // A leak that skips steps may not be in the first that is watched.
  constexpr size_t kMostWatches = 3;
  const Series& series = recorder.series();
  const std::span<const Step> steps = series.judged_steps();
  const uint64_t bytes = std::max<uint64_t>(leak_options(request).min_bytes / kHorizon, 1);
  if (request.no_watch || watches_ == kMostWatches || steps.size() < 2 ||
      request.steps == recorder.measured())
    return;
  const bool is_last_chance = request.steps == recorder.measured() + 1;
  if (watches_ == 0 ? !series.has_risen(bytes, is_last_chance ? 1 : 2)
                    : watched_step_ + 1 != steps.size() || series.has_risen(bytes, 1))
    return;
  ++watches_;
  watched_step_ = steps.size();
  agent.ask_to_watch();
}

}  // namespace unpin
