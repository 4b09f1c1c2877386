#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Fills `idle_variables`: the locals of running frames and the user's generators, the globals of
/// the main module and the attributes of the user's objects that no instruction can read again. It
/// needs the origins.
void record_idle_variables(Walker& walker);

}  // namespace unpin::python
