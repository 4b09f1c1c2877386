#pragma once

#include <optional>

#include "capture/malloc/inventory.h"

// The tcmalloc of gperftools, built for its usual pages of 8 KiB. A radix tree leads from each page
// to its span, which is a run of small blocks, one large block, or free.
namespace unpin::malloc::tcmalloc {

/// The central list of each size class has the class's number. This one is rare in other data.
inline constexpr uint64_t kTellingClass = 43;

constexpr bool is_clue(uint64_t word) { return word == kTellingClass; }

/// Nothing if the library has no tcmalloc that has started.
std::optional<Inventory> read(const Suspect& suspect);

}  // namespace unpin::malloc::tcmalloc
