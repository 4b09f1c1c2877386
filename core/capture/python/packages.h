#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Records the version of each imported library. Call it once modules have their origins.
void record_packages(Walker& walker);

}  // namespace unpin::python
