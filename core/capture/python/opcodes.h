#pragma once

#include <array>

#include "capture/python/bytecode.h"

namespace unpin::python {

/// What an opcode's argument is.
enum class Argument : uint8_t {
  Plain,
  Flagged,    // the low bit is not part of the index
  Pair,       // two slots of four bits, for `op` and for `second`
  Cell,       // counts from the first cell, not from the first local
  Absolute,   // of a jump
  Operator,   // of BINARY_OP
  Immediate,  // a constant that is not in co_consts
  Extension,  // the high bits of the next argument
  // The real opcode is kept on the side, by sys.monitoring or by the JIT.
  MonitoredLine,
  MonitoredInstruction,
  Executor,
};

/// How many values an opcode leaves on the stack, less those it takes. Only for versions whose
/// bytecode has no columns.
struct StackEffect {
  int8_t fixed = 0;
  int8_t per_argument = 0;
  uint8_t popping_bits = 0;  // each of these in the argument takes one more
};

struct Opcode {
  Op op = Op::Other;
  uint8_t caches = 0;  // code units that follow it
  Argument argument = Argument::Plain;
  Op second = Op::Other;
  StackEffect effect{};
};

using OpcodeTable = std::array<Opcode, 256>;

const OpcodeTable& opcodes_for(const Layout& layout);

}  // namespace unpin::python
