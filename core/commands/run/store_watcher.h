#pragma once

#include "capture/target/mirrors.h"
#include "commands/run/recorder.h"
#include "launch/agent.h"
#include "launch/observed_counts.h"
#include "launch/observed_stores.h"

namespace unpin {

/// Has a step watched once the steps show growth, and gives the snapshots what it saw. A program
/// that does not grow is never watched.
class StoreWatcher {
 public:
  /// The snapshot of a step, with what the watched step has shown.
  Result<Snapshot> look(const Agent& agent, Target& target, Progress& progress);
  /// Call it once that is recorded, while the program still stands at its step.
  void consider(const Agent& agent, const Recorder& recorder, const Request& request);

  const ObservedCounts& counts() const { return counts_; }
  /// Those of the last step that measured counts (launch/agent.h).
  const std::string& orders() const { return orders_; }

 private:
  /// The watches for one kind of growth.
  struct Watches {
    size_t count = 0;
    size_t step = 0;  // the index of the last among the judged steps

    /// `has_risen(times)` says whether the last step made the growth's rises that many.
    bool take_turn(size_t steps, size_t times, const std::function<bool(size_t)>& has_risen);
  };

  Mirrors spare_;
  ObservedStores stores_;
  ObservedCounts counts_;
  RisingCounts rising_;
  Watches of_bytes_, of_counts_;
  bool finds_stores_ = false, measures_counts_ = false;  // what the awaited log is for
  std::vector<std::string> measured_classes_;
  std::string orders_;
};

}  // namespace unpin
