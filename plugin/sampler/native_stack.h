#pragma once

#include "table.h"

namespace unpin::sampler {

/// Interns this thread's native frames, up to those of the interpreter's innermost loop, and
/// returns the outermost. It may take the TableLock.
Index record_native_stack();

}  // namespace unpin::sampler
