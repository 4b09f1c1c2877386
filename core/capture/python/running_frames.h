#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "snapshot/model.h"

namespace unpin::python {

/// The frames that are on some thread's call stack.
class RunningFrames {
 public:
  /// False if it is known already.
  bool add(Address frame, bool is_innermost) { return frames_.emplace(frame, is_innermost).second; }

  bool contains(Address frame) const { return frames_.contains(frame); }
  bool is_innermost(Address frame) const { return contains(frame) && frames_.at(frame); }

  /// The nodes of each thread's frames, the outermost first.
  void add_stack(std::vector<NodeId> nodes) { stacks_.push_back(std::move(nodes)); }
  const std::vector<std::vector<NodeId>>& stacks() const { return stacks_; }

 private:
  absl::flat_hash_map<Address, bool> frames_;
  std::vector<std::vector<NodeId>> stacks_;
};

}  // namespace unpin::python
