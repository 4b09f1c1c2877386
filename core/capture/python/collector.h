#pragma once

#include <span>

#include "capture/python/interpreter.h"

namespace unpin::python {

/// Whether one of the stopped `threads` is seen to be inside a collection. The collector's flag
/// cannot tell, since a forked child inherits it from threads that the child does not have.
bool shows_a_collection(Memory& memory, const Interpreter& python,
                        std::span<const Registers> threads);

}  // namespace unpin::python
