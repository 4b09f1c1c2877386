#pragma once

#include <map>
#include <vector>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// The objects with a count that nothing in the process accounts for, by class.
class LostCounts {
 public:
  explicit LostCounts(const RetentionGraph& retention);

  /// Gives a finding the lost objects in its region, which no other then gets.
  void claim(const Region& region, Finding& finding);

  /// One finding for each class of those that are left, which pin no buffer.
  std::vector<Finding> remaining(uint64_t min_bytes) const;

 private:
  struct Weight {
    uint64_t references = 0;
    uint64_t objects = 0;  // that only it keeps alive, itself among them
    uint64_t bytes = 0;
    uint64_t native_bytes = 0;
  };

  static void add(const Weight& weight, Finding& finding);

  const Snapshot& snapshot_;
  std::map<NodeId, Weight> unclaimed_;
};

/// The one fix of a `refcount` finding, which has no edge to cut.
Fix release_of(const Finding& finding);

}  // namespace unpin
