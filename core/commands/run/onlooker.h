#pragma once

#include "capture/capture.h"
#include "commands/run/recorder.h"

namespace unpin {

/// Takes the steps of one process from outside. A look that finds the heap as it was needs neither
/// a new snapshot nor its analysis.
class Onlooker {
 public:
  enum class Children : bool { Uncounted, Counted };

  /// `recorder` must get its steps from nowhere else.
  Result<> look(Target& target, Recorder& recorder, uint64_t step, Progress& progress,
                Children children = Children::Uncounted);

 private:
  Lookback lookback_;
  bool has_recorded_last_ = false;  // Ctrl-C may have come between a capture and its analysis
};

}  // namespace unpin
