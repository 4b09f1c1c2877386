#pragma once

#include <span>

#include "runtimes/runtime.h"

namespace unpin::ledger {

/// Holds every count against the edges that the walk found. A reference that no edge explains is
/// traced to a native holder, or else its node is marked as lost. `frame_chunks` is where the
/// running frames are. Run it after the walk and before edges are named.
void balance(Workbench& bench, std::span<const SoughtClass> sought,
             std::vector<AddressRange> frame_chunks, std::span<const Registers> threads,
             Progress& progress);

}  // namespace unpin::ledger
