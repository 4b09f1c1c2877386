#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Reads every code object's bytecode for the lines that store, add or capture a reference.
void record_sites(Walker& walker, Progress& progress);

}  // namespace unpin::python
