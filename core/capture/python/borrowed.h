#pragma once

#include "snapshot/builder.h"

namespace unpin::python {

/// Weakens inferred edges that the reference counts contradict. A scan cannot tell an owning
/// pointer from a borrowed one, but a target with more edges than owners can. Returns how many
/// edges then hold each node.
Column<NodeId, uint32_t> weaken_borrowed_pointers(SnapshotBuilder& builder);

}  // namespace unpin::python
