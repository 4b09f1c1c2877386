#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Puts the stack of each running frame in the snapshot. `roots` are the nodes of what `find_roots`
/// gave, in its order. A frame has its scope only once it has been read, so call this after the
/// walk.
void record_stacks(Walker& walker, IdRange<NodeId> roots);

/// A call as PyTorch and JAX record it: the code object, then its instruction as a 32-bit offset in
/// bytes.
inline constexpr uint64_t kCallSize = 16;

/// The stack of an array of those, innermost first; None if one of them is no such thing.
StackId read_calls(Walker& walker, Address first, uint64_t count);

}  // namespace unpin::python
