#pragma once

#include <vector>

#include "capture/target/target.h"

namespace unpin {

/// Whole pages that a copy leaves out because samples of them show no pointer: a tensor's data, as
/// a rule.
struct Payload {
  AddressRange range;
  bool is_filled = false;  // mostly not zeros, which could also be a sparse table
};

/// Which writable memory is copied while the target stands still. The lists ascend.
struct CopyPlan {
  std::vector<AddressRange> copied;
  std::vector<Payload> left_out;
  std::vector<AddressRange> unshared{};  // with any other process
};

}  // namespace unpin
