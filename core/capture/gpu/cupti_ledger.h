#pragma once

#include "capture/gpu/loaded.h"
#include "snapshot/gpu_state.h"

namespace unpin::gpu {

/// Sums the rows of the ledger that libunpin_cupti.so keeps in the target, or says why it has none.
/// `gpu` must have PyTorch's segments already; those that the driver does not back are marked.
Result<> read_cupti_ledger(Memory& memory, const Environment& environment, GpuState& gpu,
                           std::vector<std::string>& warnings);

}  // namespace unpin::gpu
