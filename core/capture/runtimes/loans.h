#pragma once

#include "capture/python/walker.h"

namespace unpin {

/// Counts the memory of the walk's loans once, on the node that really owns it, and points the
/// borrowers' tensors there. Freeing a borrower then frees nothing while the owner lives.
void attribute_loans(python::Walker& walker);

}  // namespace unpin
