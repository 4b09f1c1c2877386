#pragma once

#include <vector>

#include "capture/malloc/heap_map.h"

// What glibc's arenas (struct malloc_state) say beyond the chunks' own headers.
namespace unpin::malloc::glibc {

/// The chunks that wait in a fast bin, and so only look in use, as indices into `heap.chunks()`.
std::vector<uint32_t> chunks_in_fast_bins(Memory& memory, const HeapMap& heap);

/// The pages that `malloc_trim(0)` would give back, if they are resident. `fast` is from
/// `chunks_in_fast_bins`.
std::vector<AddressRange> pages_to_trim(const Architecture& architecture, const HeapMap& heap,
                                        std::span<const uint32_t> fast);

}  // namespace unpin::malloc::glibc
