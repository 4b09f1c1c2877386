#pragma once

#include "analysis/diagnosis/finding.h"

// Growth that has an end in sight, and so is no leak.
namespace unpin {

/// Whether the finding grows in a container with a size limit, and fits in memory at that limit.
/// Notes the limit in its growth. `host_room` is the host memory that is left, or 0 if unknown.
bool fills_a_container_that_fits(const Snapshot& snapshot, uint64_t host_room, Finding& finding);

/// Whether it is state that a running call carries from step to step, as a KV cache is: only locals
/// hold it, the loop passes it to a call, and each step reads what the earlier ones left.
bool is_state_of_a_call(const Snapshot& snapshot, const Finding& finding);

}  // namespace unpin
