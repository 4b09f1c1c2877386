#pragma once

#include "table.h"

namespace unpin::sampler {

/// A call in progress, with the caller's stack pointer.
struct Call {
  uintptr_t return_address;
  uintptr_t stack_pointer;
};

struct Backtrace {
  uint32_t depth = 0;
  std::array<Call, kNativeDepth> calls;  // innermost first
};

/// Has the unwinder make its tables, which it does under a lock at its first use.
void prepare_unwinder();

/// This thread's calls, from the one whose stack pointer is `start`. They end at the interpreter's
/// innermost loop, or at code without unwind tables. The TableLock must not be held.
void unwind(uintptr_t start, Backtrace& trace);

}  // namespace unpin::sampler
