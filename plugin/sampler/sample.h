#pragma once

#include "rows.h"

namespace unpin::sampler {

/// Records an allocation with this thread's stacks. A null block is ignored.
void add_sample(const void* block, uint64_t size, Kind kind);

void remove_sample(const void* block, Kind kind);

/// Call it before the block is given back, since another thread may then get the same address.
inline void forget(const void* block, Kind kind) {
  if (may_be_sampled(address_of(block))) [[unlikely]]
    remove_sample(block, kind);
}

}  // namespace unpin::sampler
