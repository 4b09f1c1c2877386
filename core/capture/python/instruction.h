#pragma once

#include <cstdint>

namespace unpin::python {

/// The instructions that matter for sites and liveness, whatever their number in one version.
enum class Op : uint8_t {
  Other,
  Prefix,  // says nothing itself: EXTENDED_ARG, PRECALL, KW_NAMES, NOP
  LoadFast,
  LoadCell,
  LoadClosure,
  LoadGlobal,
  LoadName,
  LoadAttribute,
  LoadMethod,
  LoadConstant,
  LoadItem,
  StoreFast,
  StoreCell,
  StoreGlobal,
  StoreName,
  StoreAttribute,
  StoreItem,
  DeleteFast,
  Is,
  Call,
  BuildContainer,
  InPlace,
  Shuffle,  // of the stack
  Exit,
  Jump,
  JumpBack,
  Branch,
  BranchBack,
  Try,  // before 3.11: sets up a handler
};

inline bool is_jump(Op op) { return op >= Op::Jump; }

struct Instruction {
  Op op = Op::Other;
  int16_t stack_effect = 0;  // only where there are no columns
  uint32_t argument = 0;     // an index into names, locals or constants; for a jump, its target
  uint32_t offset = 0;       // in code units
  uint32_t line = 0;
  int32_t column = -1;  // where its expression starts; -1 when unknown
  int32_t end_column = -1;
};

}  // namespace unpin::python
