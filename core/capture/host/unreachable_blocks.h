#pragma once

#include <span>
#include <vector>

#include "capture/malloc/heap_map.h"
#include "capture/python/walker.h"

namespace unpin::host {

/// Whether `value`, which is in `block`, is where an owner would point: past a header and padding
/// for alignment at most, or anywhere in a small block.
bool is_near_start(Address value, AddressRange block);

/// Which of `candidates` nothing points at, by a conservative scan as in LeakSanitizer. All other
/// memory in use is a root, except `buffers` and `candidates` themselves, which both ascend.
/// `is_root` says which of the heap's chunks are to be scanned.
std::vector<bool> find_unreachable(python::Walker& walker, const malloc::HeapMap& heap,
                                   std::span<const AddressRange> candidates,
                                   const std::vector<bool>& is_root,
                                   std::span<const AddressRange> buffers,
                                   std::span<const Registers> threads, Progress& progress);

/// Below its pointer, a stack has only what returned calls left.
std::vector<AddressRange> dead_stacks(const Memory& memory, std::span<const Registers> threads);

}  // namespace unpin::host
