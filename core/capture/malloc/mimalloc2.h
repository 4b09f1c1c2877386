#pragma once

#include <optional>

#include "capture/malloc/inventory.h"

// mimalloc 2 as a general allocator; CPython's own copy is in mimalloc.h. It cuts aligned segments
// into slices, and a segment starts with the headers of its pages, which are runs of equal blocks.
namespace unpin::malloc::mimalloc2 {

/// The main heap has a queue of pages for each block size. This one is rare in other data.
inline constexpr uint64_t kTellingSize = 448;

constexpr bool is_clue(uint64_t word) { return word == kTellingSize; }

/// Nothing if the library has no mimalloc 2 that has allocated, or if it is the interpreter.
std::optional<Inventory> read(const Suspect& suspect);

}  // namespace unpin::malloc::mimalloc2
