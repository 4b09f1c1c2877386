#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Gives the code of IPython's cells their prompts for files. IPython compiles a cell under the
/// name of a file that does not exist, such as /tmp/ipykernel_7/1234.py.
void name_cells(Walker& walker);

}  // namespace unpin::python
