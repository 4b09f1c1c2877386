#pragma once

#include <optional>
#include <string>

#include "analysis/retention/describe.h"
#include "commands/run/count_ledger.h"
#include "launch/agent.h"

namespace unpin {

/// A call that a watched step has shown to leak a count.
struct LeakingCall {
  Location line;
  Address callee{};       // that the agent is to wait for; null for any on the line
  Address instruction{};  // in the extension: the callee, or where a sampled object was asked for
  bool is_standard = false;
  std::optional<uint32_t> rank;  // of the object for the agent; nothing if the call makes it
};

/// Where the process has been left.
struct Catch {
  enum class At : uint8_t { Take, Birth, StartWithoutObject, StartWithoutWatchpoint };

  At at = At::Take;
  std::vector<Traps::Frame> frames;  // down to the extension's outermost
  std::vector<Traps::Frame> others;  // the call's other takes, the likeliest to leak first
  Address count{};
  uint32_t value = 0;
};

/// Runs the process to the instruction that takes the count. One call is watched to its end, to
/// see which take has no release, and the process stops at that take in a later call. `orders` are
/// those of the watched step.
Result<Catch> hunt_count(const LeakingCall& call, const Agent& agent, const std::string& orders,
                         Traps& traps, Progress& progress);

}  // namespace unpin
