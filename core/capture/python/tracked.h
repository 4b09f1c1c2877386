#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Makes a node of every object that the collector tracks, oldest first. Nothing else reaches the
/// dead ones.
void add_tracked_objects(Walker& walker, Progress& progress);

/// Words that change if a collector is turned on or off, or objects are frozen or thawed.
std::vector<uint64_t> collector_settings(const HeapView& heap);

}  // namespace unpin::python
