#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "capture/target/memory_use.h"

namespace unpin {

/// What `watch --when` waits for, such as "resident>8G" or "cgroup>90%".
class Threshold {
 public:
  static Result<Threshold> parse(const std::string& text);

  Result<bool> is_reached(pid_t pid) const;

 private:
  enum class Of : uint8_t { Resident, Cgroup, Device };

  Result<std::vector<MemoryUse>> measure(pid_t pid) const;

  Of of_ = Of::Resident;
  std::optional<uint64_t> bytes_;
  double share_ = 0;
};

}  // namespace unpin
