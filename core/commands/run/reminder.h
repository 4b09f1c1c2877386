#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "launch/agent.h"

namespace unpin {

/// Tells the user of a program that runs on without making a step, before it has run to its end.
class Reminder {
 public:
  explicit Reminder(const Agent& agent) : agent_(agent) {}

  /// Call it often while there is no step. It says nothing twice.
  /// A name that has matched a method can still turn out to be ambiguous.
  std::optional<std::string> news(bool has_matched_method);

 private:
  using Clock = std::chrono::steady_clock;

  const Agent& agent_;
  Clock::time_point started_at_ = Clock::now();
  Clock::time_point next_look_ = started_at_;
  std::string said_;
};

}  // namespace unpin
