#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <vector>

#include "analysis/retention/region.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// In which step each object of a series' last region was first seen. Objects are known by address
/// and class, so one that takes the place of another like it looks older than it is.
class Ages {
 public:
  /// What `add` needs of one snapshot.
  struct Sample {
    Sample(const Snapshot& snapshot, const Region& region);

    std::vector<uint64_t> objects;
    std::vector<std::pair<uint64_t, uint64_t>> variables;  // each with its value
  };

  void add(const Sample& sample, bool is_baseline);
  /// As if the last sample were added again.
  void repeat(bool is_baseline);

  /// The snapshots that followed the baseline.
  uint32_t steps() const { return steps_; }
  /// From 1 to `steps()`; 0 if the baseline had it, or if it was in no region.
  uint32_t birth(const Snapshot& snapshot, NodeId node) const;
  /// Whether this variable got a new value in the last step, and its former value lives on.
  bool extends_chain(const Snapshot& snapshot, EdgeId edge) const;

 private:
  uint32_t steps_ = 0;
  absl::flat_hash_map<uint64_t, uint32_t> births_;
  absl::flat_hash_map<uint64_t, uint64_t> new_values_;
  absl::flat_hash_set<uint64_t> chains_;
};

}  // namespace unpin
