#pragma once

#include "analysis/diagnosis/edge_in_fix.h"

namespace unpin {

/// Whether something besides the edge owns `node` while the edge's holder is in use. If nothing
/// does, a weak reference to it dies at once, and the program fails with ReferenceError.
bool has_another_owner(const EdgeInFix& at, NodeId node);

}  // namespace unpin
