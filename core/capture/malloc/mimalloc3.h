#pragma once

#include <optional>

#include "capture/malloc/inventory.h"

// mimalloc 3.1 to 3.4. It cuts arenas into slices, and a radix tree leads from each slice to the
// header of its page, which is a run of blocks of one size.
namespace unpin::malloc::mimalloc3 {

/// Whether a word could point at the root of that tree, at an arena or at a page of bookkeeping.
constexpr bool is_clue(uint64_t word) { return word % 4096 == 0 && word >= uint64_t{64} << 10U; }

/// Nothing if the library has no mimalloc 3 that has allocated.
std::optional<Inventory> read(const Suspect& suspect);

}  // namespace unpin::malloc::mimalloc3
