#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Gives each module its scope, and says of every scope and class whose code it is.
void assign_origins(Walker& walker);

/// The imported module of that name; None when there is none.
NodeId find_module(const Snapshot& snapshot, std::string_view name);

}  // namespace unpin::python
