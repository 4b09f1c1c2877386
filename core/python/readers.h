#pragma once

#include "python/walker.h"

// The rules for CPython's own types, in three families.
namespace unpin::python {

void learn_containers(Walker& walker);
void learn_callables(Walker& walker);
void learn_other_builtins(Walker& walker);

/// Adds the edges of a _PyInterpreterFrame to `holder`, the node that is being read.
void read_frame_contents(Walker& walker, NodeId holder, Address frame);

/// Who a _PyInterpreterFrame's references belong to.
enum class FrameOwner : uint8_t { Thread, Generator, FrameObject, CStack };

}  // namespace unpin::python
