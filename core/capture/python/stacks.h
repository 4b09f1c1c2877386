#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Puts the stack of each running frame in the snapshot. `roots` are the nodes of what `find_roots`
/// gave, in its order. A frame has its scope only once it has been read, so call this after the
/// walk.
void record_stacks(Walker& walker, IdRange<NodeId> roots);

}  // namespace unpin::python
