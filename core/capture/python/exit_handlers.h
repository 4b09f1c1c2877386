#pragma once

#include "capture/python/heap_view.h"

// What `atexit.register` has been given.
namespace unpin::python {

/// The address of the structure that holds the handlers, or null when there are none.
Address find_exit_handlers(HeapView& heap, Address interpreter);

void read_exit_handlers(HeapView& heap, const Object& root, Readout& out);

}  // namespace unpin::python
