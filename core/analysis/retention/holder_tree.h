#pragma once

#include <vector>

#include "analysis/retention/liveness.h"

namespace unpin {

/// A strongly connected set of unreachable nodes.
struct Cycle {
  uint32_t start;
  std::vector<Arc> arcs;
  bool is_outermost = true;  // no other dead node holds it
};

/// Whether a way through a name that IPython gave, such as `_` or `Out`, is worse than the user's.
enum class ShellNames : uint8_t { Avoided, Ordinary };

bool is_shells_name(const Snapshot& snapshot, LabelKind kind, StringId name);

/// The one most telling way to each node that is not freed: from a root, or else from a cycle.
struct HolderTree {
  HolderTree(const Snapshot& snapshot, const Region& region, const Liveness& liveness,
             ShellNames shell_names);

  std::vector<uint32_t> via;  // the link into each node; kNone where a way starts
  /// The node before it: the link's holder or, for the value of a weak key, the key.
  std::vector<uint32_t> parent;
  std::vector<uint32_t> start;  // of its way
  std::vector<uint32_t> order;  // parents first
  std::vector<Arc> dead_arcs;
  std::vector<Cycle> cycles;
  std::vector<uint32_t> cycle_of;  // kNone for a node that is on no cycle
};

}  // namespace unpin
