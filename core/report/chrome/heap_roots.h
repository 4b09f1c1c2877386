#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace unpin {

/// Nodes from which all others are reached, for a tool that knows only of one root.
struct HeapRoots {
  std::vector<NodeId> anchors;  // modules, threads, running frames, immortal objects
  std::vector<NodeId> native;   // their counts and their edges disagree
  std::vector<NodeId> lost;     // their counts have leaked
  std::vector<NodeId> dead;     // one of each dead cycle that nothing else holds
};

HeapRoots roots_of(const Snapshot& snapshot);

}  // namespace unpin
