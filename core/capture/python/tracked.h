#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Makes a node of every object that the collector tracks, oldest first. Nothing else reaches the
/// dead ones.
void add_tracked_objects(Walker& walker, Progress& progress);

}  // namespace unpin::python
