#pragma once

#include "commands/run/recorder.h"
#include "launch/agent.h"
#include "launch/observed_stores.h"

namespace unpin {

/// Has a step watched once the steps show growth, and gives the snapshots what it saw. A program
/// that does not grow is never watched.
class StoreWatcher {
 public:
  /// Call it before the snapshot is recorded.
  void annotate(const Agent& agent, Snapshot& snapshot);
  /// Call it after that, while the program still stands at its step.
  void consider(const Agent& agent, const Recorder& recorder, const Request& request);

 private:
  ObservedStores stores_;
  size_t watches_ = 0;
  size_t watched_step_ = 0;  // its index among the judged steps
};

}  // namespace unpin
