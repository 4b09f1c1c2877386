#include "commands/run/store_watcher.h"

#include "base/text.h"
#include "capture/cpp/rtti.h"
#include "capture/target/function_names.h"
#include "capture/target/libraries.h"
#include "capture/target/ranges.h"
#include "commands/delivery.h"

namespace unpin {
namespace {

std::string name_of_function(Target& target, Address code) {
  Memory memory(target, target.mappings().value_or(std::vector<Mapping>()));
  const std::vector<LoadedLibrary> libraries = find_libraries(memory);
  const LoadedLibrary* library = holding(libraries, code);
  if (library == nullptr) return {};
  const std::string name = function_names(memory, library->range.start, {&code, 1}).front();
  return printable(name.starts_with("_Z") ? cpp::demangle(name) : name);
}

}  // namespace

bool StoreWatcher::Watches::take_turn(size_t steps, size_t times,
                                      const std::function<bool(size_t)>& has_risen) {
  // A leak that skips steps may not be in the first that is watched.
  constexpr size_t kMostWatches = 3;
  if (count == kMostWatches || (count == 0 ? !has_risen(times) : step + 1 != steps || has_risen(1)))
    return false;
  ++count;
  step = steps;
  return true;
}

Result<Snapshot> StoreWatcher::look(const Agent& agent, Target& target, Progress& progress) {
  Result<Snapshot> captured =
      capture_and_count_children(target, progress, {.births = Births::Kept, .spare = &spare_});
  if (!captured) return captured;
  Snapshot& snapshot = *captured;
  rising_.add(snapshot);
  if (std::optional<StoreLog> log = agent.take_store_log()) {
    if (std::exchange(measures_counts_, false)) {
      counts_ = ObservedCounts(*log, snapshot, rising_, measured_classes_,
                               [&](Address code) { return name_of_function(target, code); });
    }
    if (std::exchange(finds_stores_, false) || of_bytes_.count == 0)
      stores_ = ObservedStores(std::move(*log), snapshot);
  }
  stores_.add_to(snapshot);
  counts_.add_to(snapshot);
  return captured;
}

void StoreWatcher::consider(const Agent& agent, const Recorder& recorder, const Request& request) {
  // A leak is worth a finding if it reaches --min-bytes in about this many steps.
  constexpr uint64_t kHorizon = 100;
  const Series& series = recorder.series();
  const size_t steps = series.judged_steps().size();
  const uint64_t bytes = std::max<uint64_t>(leak_options(request).min_bytes / kHorizon, 1);
  if (request.no_watch || steps < 2 || request.steps == recorder.measured()) return;
  const size_t times = request.steps == recorder.measured() + 1 ? 1 : 2;
  const bool watches_bytes =
      of_bytes_.take_turn(steps, times, [&](size_t n) { return series.has_risen(bytes, n); });
  finds_stores_ |= watches_bytes;
  const bool watches_counts =
      of_counts_.take_turn(steps, times, [&](size_t n) { return rising_.has_risen(n); }) ||
      (watches_bytes && of_counts_.count == 0 && !rising_.classes(times).empty());
  if (watches_counts) {
    measures_counts_ = true;
    measured_classes_ = rising_.classes(1);
    orders_ = rising_.orders(measured_classes_);
  }
  if (watches_bytes || watches_counts) agent.ask_to_watch(watches_counts ? orders_ : "");
}

}  // namespace unpin
