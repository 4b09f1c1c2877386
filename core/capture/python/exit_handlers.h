#pragma once

#include "capture/python/walker.h"

// What `atexit.register` has been given.
namespace unpin::python {

/// The address to make their root at; null when there are none.
Address find_exit_handlers(Walker& walker, Address interpreter);

void read_exit_handlers(Walker& walker, const Object& root);

}  // namespace unpin::python
