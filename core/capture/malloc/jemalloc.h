#pragma once

#include <optional>

#include "capture/malloc/inventory.h"

// jemalloc 5.2 and 5.3, built for pages of 4 KiB. A radix tree leads from each page to the record
// of its extent, which is a slab, one large block, or free.
namespace unpin::malloc::jemalloc {

/// Bookkeeping comes from "base blocks", which are aligned to this.
inline constexpr uint64_t kBaseAlignment = uint64_t{2} << 20U;

/// Whether a word could be the variable `b0`, which points just behind a base block's header.
constexpr bool is_clue(uint64_t word) {
  return word % kBaseAlignment - 1 < 2048 && word % 64 == 0 && word > kBaseAlignment;
}

/// Nothing if the library has no jemalloc that has started.
std::optional<Inventory> read(const Suspect& suspect);

}  // namespace unpin::malloc::jemalloc
