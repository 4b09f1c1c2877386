#pragma once

#include "capture/malloc/heap_map.h"
#include "capture/python/walker.h"

// What the walk knows of an allocator's blocks.
namespace unpin::native_search {

/// Whether a Python object could be in this chunk of malloc, and not in a pool.
inline bool may_hold_python_object(const malloc::HeapMap& heap, malloc::Block chunk) {
  constexpr uint64_t kLargestPooled = 512;
  return chunk.size > kLargestPooled || heap.pools().empty();
}

/// The state of each interpreter, with its free lists and, from 3.10, its cache of attribute names.
std::vector<AddressRange> interpreter_states(python::HeapView& heap);

/// Whether the block is a node, or a decoded part of one.
bool is_accounted_for(const python::Walker& walker, malloc::Block block);

/// The next two know only the types that have been met. This meets those that the block may name.
void meet_types_in(python::HeapView& heap, malloc::Block block);

/// The Python object, live or not, that fills the block; null if its contents are not one.
Address python_object_in(python::HeapView& heap, malloc::Block block);

/// Whether the block waits on one of CPython's free lists, with what it last held still in it.
bool is_on_a_free_list(python::HeapView& heap, malloc::Block block);

/// Whether the collector follows what native code keeps for instances of `type`.
bool shows_native_references(python::Walker& walker, const python::Type& type);

}  // namespace unpin::native_search
