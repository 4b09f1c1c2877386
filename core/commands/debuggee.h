#pragma once

#include <memory>

#include "commands/run/peak_hunt.h"
#include "commands/run/recorder.h"
#include "commands/run/store_watcher.h"
#include "commands/run/workers.h"
#include "commands/traps.h"
#include "launch/agent.h"

namespace unpin {

/// The steps of one process in a debugger, which last from one command to the next.
struct Stepping {
  uint64_t process = 0;
  Agent agent;
  Recorder recorder;
  std::optional<PeakHunt> peak;
  std::shared_ptr<const Snapshot> peak_snapshot;  // that `step --peak` reported on last
  uint32_t peak_block = 0;                        // whose allocation it stopped in
  bool ended_well = false;
  StoreWatcher watcher;
  StepPlace place;
  Workers workers;
};

/// A debugger's control of its selected process.
class Debuggee {
 public:
  struct Stop {
    enum class At : uint8_t { Step, Allocation, Exit, Other };
    At at = At::Other;
    uint64_t step = 0;  // how many the program has made, seen or not
    int status = 0;
    std::string reason;  // "breakpoint 1.1 in malloc"
  };

  virtual ~Debuggee() = default;

  /// An id that no later process gets; 0 when none is alive.
  virtual uint64_t live_process() = 0;
  /// Starts `command` with the agent, and leaves it stopped. With no command, the selected
  /// target's.
  virtual Result<> launch(std::span<const std::string> command, const Agent& agent) = 0;
  /// The selected target's program and arguments; empty if there is none.
  virtual std::vector<std::string> usual_command() = 0;
  virtual Result<Stop> run_to_next_step(Progress& progress) = 0;
  virtual Result<std::unique_ptr<Traps>> take_control() = 0;
  virtual std::unique_ptr<Stepping>& stepping() = 0;
};

}  // namespace unpin
