#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/leaks.h"
#include "base/result.h"

namespace unpin {

/// Edges of one name, from one class of holder, that point straight at the subjects.
struct DirectHolder {
  NodeId holder;  // one of them
  EdgeId edge;
  uint64_t count = 0;
};

struct WhyReport {
  std::string subject;
  std::vector<NodeId> nodes;
  std::vector<DirectHolder> holders;  // weak ones too
  uint64_t roots = 0;
  uint64_t unexplained_references = 0;
  std::vector<Finding> findings;  // the nodes, grouped by what must be cut to free them
  uint64_t unlisted_nodes = 0;
};

/// `what` is an address (of an object, or inside a buffer), a type's name, or a finding's number or
/// signature in the report that `options` gives.
Result<WhyReport> why(const Snapshot& snapshot, std::string_view what, const LeakOptions& options,
                      uint64_t limit, Progress& progress);

}  // namespace unpin
