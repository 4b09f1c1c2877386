#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// One change for Python code to make. plugin/python/unpin/_cut.py has a function for each `how`.
struct CutInstruction {
  std::string_view how;
  Address holder{};
  std::string name;
  std::string function;  // of a running frame, which has no object to find
  std::vector<Address> targets;
};

/// How to really cut the edges of a fix.
struct CutPlan {
  std::vector<CutInstruction> orders;
  bool collects = false;
  uint64_t predicted_bytes = 0;
  std::string obstacle;  // why it cannot be done; there are then no orders
};

/// The fix may come from an earlier snapshot than the retention's.
CutPlan plan_cut(RetentionGraph& retention, const Fix& fix);

/// The bytes of the retention's buffers that `after` lacks, without those that a collection alone
/// would have freed.
uint64_t bytes_freed(const RetentionGraph& before, const CutPlan& plan, const Snapshot& after);

struct Proof {
  size_t finding = 0;  // its number in the report
  std::string signature;
  std::string label;
  uint64_t predicted_bytes = 0;
  std::optional<uint64_t> freed_bytes;  // nothing when no edge was cut
  bool collected = false;
  std::string obstacle;

  bool holds() const {
    return freed_bytes && *freed_bytes >= predicted_bytes - predicted_bytes / 50;
  }
};

}  // namespace unpin
