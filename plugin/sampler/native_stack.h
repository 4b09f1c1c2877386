#pragma once

#include "table.h"

namespace unpin::sampler {

/// Has the unwinder make its tables, which it does under a lock at its first use.
void prepare_unwinder();

/// Interns this thread's native frames, up to those of the interpreter's innermost loop, and
/// returns the outermost. It may take the TableLock.
Index record_native_stack();

}  // namespace unpin::sampler
