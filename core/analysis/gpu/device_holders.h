#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// The buffers on one device that the same edges keep alive.
struct DeviceHolder {
  std::string label;  // of those edges; of a container's entries, the container
  Kind kind = Kind::Retained;
  EdgeClassId edges = EdgeClassId::None;  // the first class of them
  std::vector<NodeId> buffers;
  uint64_t bytes = 0;
  uint64_t repeats = 0;       // dead cycles, or else what the first class of edges leads to
  uint64_t with_grad_fn = 0;  // of those
  bool are_entries = false;
  bool are_alike = false;  // the buffers can be dealt out evenly among the repeats
};

/// The largest `limit` holders of `buffers`, largest first.
std::vector<DeviceHolder> rank_holders(RetentionGraph& retention, std::span<const NodeId> buffers,
                                       size_t limit);

}  // namespace unpin
