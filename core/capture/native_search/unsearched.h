#pragma once

#include "capture/malloc/heap_map.h"
#include "capture/python/walker.h"

namespace unpin::native_search {

/// Two totals that stand in for the native search, at a small part of its cost.
struct Unsearched {
  /// The references to mortal strings in the cache of attribute names, which changes all the time.
  uint64_t cached_names = 0;
  /// Memory from malloc or mmap that is neither a decoded part of an object nor a buffer.
  uint64_t native_bytes = 0;
};

/// `buffers` ascend and do not overlap.
Unsearched total_unsearched(python::Walker& walker, const malloc::HeapMap& heap,
                            std::span<const AddressRange> buffers);

}  // namespace unpin::native_search
