#pragma once

#include "snapshot/snapshot.h"

// Fills in what the files of earlier releases only imply, so that no other code knows their rules.
namespace unpin {

/// For a valid snapshot whose file has no stacks. Such a file has the running frames of a thread
/// right after the thread's own node, the outermost first. Their lines are unknown.
void derive_stacks_from_node_order(Snapshot& snapshot);

/// Earlier releases stored invisible characters as they are. A damaged table is left unchanged.
void escape_invisible_marks(StringTable& strings);

}  // namespace unpin
