#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/ids.h"

namespace unpin::python {

/// The frames that are on some thread's call stack.
class RunningFrames {
 public:
  /// False if it is known already.
  bool add(Address frame, bool is_innermost) { return frames_.emplace(frame, is_innermost).second; }

  bool contains(Address frame) const { return frames_.contains(frame); }
  bool is_innermost(Address frame) const { return contains(frame) && frames_.at(frame); }

 private:
  absl::flat_hash_map<Address, bool> frames_;
};

}  // namespace unpin::python
