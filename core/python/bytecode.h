#pragma once

#include <vector>

#include "python/values.h"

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
  Exit,
  Jump,
  JumpBack,
  Branch,
  BranchBack,
};

struct Instruction {
  Op op = Op::Other;
  uint32_t argument = 0;  // an index into names, locals or constants; for a jump, its target
  uint32_t offset = 0;    // in code units
  uint32_t line = 0;
  int32_t column = -1;  // where its expression starts; -1 when unknown
};

/// A code object's instructions as compiled: specialisation and instrumentation are undone.
std::vector<Instruction> decode_bytecode(Memory& memory, const Layout& layout, Address code);

/// For each local slot, whether running on from `offset` could read it before assigning it.
std::vector<bool> locals_still_needed(Memory& memory, const Layout& layout, Address code,
                                      uint32_t offset);

}  // namespace unpin::python
