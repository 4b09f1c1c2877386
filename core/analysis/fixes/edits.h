#pragma once

#include "analysis/diagnosis/edge_in_fix.h"

namespace unpin {

/// The edit that the edge's reason calls for, in the form that suits this edge.
Edit edit_for(const EdgeInFix& at);

}  // namespace unpin
