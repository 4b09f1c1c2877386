#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "capture/malloc/block.h"
#include "capture/malloc/heap.h"
#include "capture/malloc/inventory.h"

namespace unpin::malloc {

/// Every copy of jemalloc, tcmalloc and mimalloc in a process, apart from CPython's own.
struct OtherAllocators {
  std::vector<Heap> heaps;          // ascending, disjoint, and within anonymous memory
  std::vector<Block> blocks;        // in use; ascending, disjoint, and each within a heap of blocks
  std::vector<std::string> unread;  // such as "jemalloc in libfoo.so"
  bool has_malloc = false;          // whether one that was read replaces the C library's
};

/// `anonymous` is all writable anonymous memory; nothing in `payloads` is read. The allocators'
/// variables that point at blocks are taken out of their libraries' `data`.
OtherAllocators read_other_allocators(Memory& memory, std::vector<LoadedLibrary>& libraries,
                                      std::span<const AddressRange> anonymous,
                                      std::span<const AddressRange> payloads, Progress& progress);

/// The large blocks of those allocators, ascending. The process may be running, so they are hints.
std::vector<LargeRun> find_large_runs(Memory& memory);

/// Names for what may serve `malloc` in a process in which no allocator that was read does.
std::vector<std::string> unknown_mallocs(Memory& memory, std::span<const LoadedLibrary> libraries);

}  // namespace unpin::malloc
