#pragma once

#include <functional>
#include <span>

#include "capture/runtimes/runtime.h"

namespace unpin::ledger {

/// The moment at which the target was read.
struct Moment {
  std::vector<Registers> threads;
  bool is_in_a_collection = false;
  bool has_gaps = false;
};

/// Holds every count against the edges that the walk found. A reference that no edge explains is
/// traced to a native holder, or else its node is marked as lost. `frame_chunks` is where the
/// running frames are. Run it after the walk. `meanwhile` runs during the search, when all decoded
/// edges are there; it may name things, but not add nodes, edges or classes.
void balance(Workbench& bench, std::span<const SoughtClass> sought,
             std::vector<AddressRange> frame_chunks, const Moment& moment,
             const std::function<void()>& meanwhile, Progress& progress);

}  // namespace unpin::ledger
