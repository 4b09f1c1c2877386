#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Makes a node of every object that the collector tracks, oldest first. Nothing else reaches the
/// dead ones.
void add_tracked_objects(Walker& walker, Progress& progress);

/// Makes the roots: each interpreter with its modules, threads, running frames and exit handlers.
/// Returns the memory that the frames are in.
std::vector<AddressRange> add_roots(Walker& walker);

/// Puts the stack of each running frame in the snapshot. A frame has its scope only once it has
/// been read, so call this after the walk.
void record_stacks(Walker& walker);

}  // namespace unpin::python
