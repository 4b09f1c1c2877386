#pragma once

#include <vector>

#include "capture/python/instruction.h"
#include "capture/python/values.h"

namespace unpin::python {

/// A code object's instructions as compiled: specialisation and instrumentation are undone.
std::vector<Instruction> decode_bytecode(Memory& memory, const Layout& layout, Address code);

}  // namespace unpin::python
