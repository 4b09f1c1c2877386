#pragma once

#include "analysis/diagnosis/finding.h"

// A call that is in flight holds its inputs, activations and results, and lets go when it returns.
namespace unpin {

/// Whether only calls that are running hold the finding's buffers: by their local variables, their
/// temporaries or the C stack.
bool is_held_by_calls(const Snapshot& snapshot, const Finding& finding);

/// Whether one snapshot shows such a finding to be a call's intermediate results: each holder has
/// an autograd graph, or is in a library and has plain tensors. Parameters, optimizers and data
/// sets are inside objects, and outlast the call.
bool looks_like_working_memory(const Snapshot& snapshot, const Finding& finding);

}  // namespace unpin
