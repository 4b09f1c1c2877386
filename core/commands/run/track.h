#pragma once

#include <chrono>
#include <list>

#include "commands/run/pacer.h"
#include "commands/run/store_watcher.h"
#include "commands/run/workers.h"

namespace unpin {

/// The steps that one process makes at one place.
struct Track {
  using Duration = std::chrono::steady_clock::duration;

  /// Whether growth can be judged from it.
  bool is_long_enough() const { return recorder.measured() >= 2; }

  StepPlace place;
  Recorder recorder;
  Pacer pacer;
  StoreWatcher watcher;
  Workers workers;
  uint64_t passes = 0;  // of the end of a step, with a snapshot or without
  uint64_t bytes_at_start = 0, bytes_in_use = 0;
  uint64_t bytes_gained_after = 0;  // from its last step to the program's exit, if that was long
  Duration time{};                  // that the program has spent in its steps
  Duration longest_step{}, time_in_snapshots{};
  std::chrono::steady_clock::time_point first_step, last_step, last_snapshot;
};

/// A program sets itself up before its work, so the later of two has the benefit of the doubt.
bool supersedes(const Track& later, const Track& earlier);

/// The track to report on, of a process's in the order in which they began. Null if there is none.
Track* main_track(std::list<Track>& tracks);

/// Why the absence of a leak in `chosen` does not clear the process: memory grew in another track.
std::vector<std::string> doubts_about_tracks(const std::list<Track>& tracks, const Track& chosen,
                                             const Request& request);

}  // namespace unpin
