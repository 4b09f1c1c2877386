#pragma once

#include <span>

#include "capture/malloc/sampled_block.h"
#include "snapshot/snapshot.h"

namespace unpin::sampler {

/// Fills `lost_counts` with the stack on which each object with a leaked count was made, if a
/// sample has the object or its own buffer and an extension was running. `samples` ascend.
void record_births(std::span<const malloc::SampledBlock> samples, Snapshot& draft);

/// Adds to `allocations` each buffer that a sample has.
void record_allocations(std::span<const malloc::SampledBlock> samples, Snapshot& draft);

}  // namespace unpin::sampler
