#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"
#include "analysis/retention/accounting.h"

namespace unpin {

struct LeakOptions {
  uint64_t min_bytes = uint64_t{1} << 20U;
  bool all = false;    // list the minor findings too
  bool merges = true;  // the leaks that one fix ends
  const Hindsight* hindsight = nullptr;
};

struct DeviceSummary {
  DeviceBytes total;
  uint64_t leaked_bytes = 0;
};

struct LeakReport {
  std::vector<DeviceSummary> devices;
  std::vector<Finding> findings;  // ranked
  std::vector<std::string> warnings;
  std::vector<std::string> doubts;  // why the absence of a leak does not clear the program
  Accounting accounting;
  Review review;

  /// What is under the threshold and not listed.
  struct Folded {
    uint64_t findings = 0;
    uint64_t bytes = 0;
    uint64_t empty_cycles = 0;  // dead cycles that pin no buffer
    uint64_t lost_counts = 0;   // objects with a leaked count that pin none

    void add(const Finding& finding);
  } folded;

  /// What --check fails on.
  bool has_leak() const;
};

/// The findings have no order or advice yet: analysis/diagnose.h gives finished ones.
LeakReport find_leaks(RetentionGraph& retention, const LeakOptions& options);

}  // namespace unpin
