#pragma once

#include "capture/gpu/loaded.h"
#include "snapshot/gpu_state.h"

namespace unpin::gpu {

/// Sums the rows of the ledger that libunpin_cupti.so keeps in the target, or says why it has none.
/// `pool` is where PyTorch's segments are, by address.
Result<std::vector<DriverBytes>> read_cupti_ledger(Memory& memory, const Environment& environment,
                                                   std::span<const PoolSegment> pool);

}  // namespace unpin::gpu
