#pragma once

#include <span>

#include "capture/sampler/timeline_format.h"
#include "table.h"

// A thread's own Python frames stand still while it is in native code, whether or not it has the
// GIL. They are read in place, and no count changes.
namespace unpin::sampler {

/// Looks for a CPython of known layout in the program. Without one, every stack is empty.
void find_python();
bool has_python();

/// Returns the depth. It needs the TableLock.
uint8_t record_python_stack(PythonStack& stack);

/// Of the code and instruction of each frame; 0 if there is none. It needs the TableLock.
uint64_t hash_python_stack();

/// Fills in the innermost frames, and returns how many. It needs the TableLock.
uint32_t list_python_lines(std::span<LoggedFrame> frames);

/// An address on the native stack, in the frame of this thread's innermost loop of the interpreter.
/// It is 0 before Python 3.11. It needs the TableLock.
uintptr_t place_of_interpreter_loop();

/// Whether it is in _PyEval_EvalFrameDefault, apart from the pieces that the compiler moved away.
bool is_in_interpreter_loop(uintptr_t instruction);

}  // namespace unpin::sampler
