#pragma once

#include <array>

#include "python/bytecode.h"

namespace unpin::python {

struct Opcode {
  Op op = Op::Other;
  uint8_t caches = 0;             // code units that follow it
  bool flag_in_argument = false;  // the low bit of the argument is not part of the index
};

using OpcodeTable = std::array<Opcode, 256>;

inline constexpr uint8_t kExtendedArg = 144, kExtendedArgQuick = 34;
inline constexpr uint8_t kInstrumentedInstruction = 253, kInstrumentedLine = 254;

const OpcodeTable& opcodes_for(const Layout& layout);

}  // namespace unpin::python
