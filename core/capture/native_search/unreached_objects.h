#pragma once

#include <span>

#include "capture/malloc/heap_map.h"
#include "capture/python/walker.h"
#include "capture/runtimes/runtime.h"

namespace unpin::native_search {

/// Makes a node of each live object that no decoded edge leads to: Python objects that the
/// collector does not track, and instances of the sought classes. Where `lists_are_broken`, the
/// tracked ones that its lists did not lead to as well.
void add_unreached_objects(python::Walker& walker, cpp::Rtti& rtti, const malloc::HeapMap& heap,
                           std::span<const SoughtClass> sought, bool lists_are_broken,
                           Progress& progress);

}  // namespace unpin::native_search
