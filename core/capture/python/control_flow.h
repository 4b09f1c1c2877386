#pragma once

#include <vector>

#include "capture/python/bytecode.h"

namespace unpin::python {

/// A code object's instructions, and which can follow which, by way of an exception too.
class ControlFlow {
 public:
  ControlFlow(Memory& memory, const Layout& layout, Address code);

  const std::vector<Instruction>& instructions() const { return instructions_; }
  /// The first instruction at or after `offset`.
  size_t index_of(uint32_t offset) const;
  /// Where a frame that is at `offset` can go on from.
  std::vector<size_t> starts_at(uint32_t offset) const;

  template <typename Visit>
  void for_each_successor(size_t index, Visit visit) const {
    const Instruction& instruction = instructions_[index];
    const auto reach = [&](size_t next) {
      if (next < instructions_.size()) visit(next);
    };
    reach(handler_of(instruction.offset));
    const Op op = instruction.op;
    if (is_jump(op)) reach(index_of(instruction.argument));
    if (op != Op::Exit && op != Op::Jump && op != Op::JumpBack) reach(index + 1);
  }

 private:
  struct Handler {
    uint32_t start, end, target;
  };

  /// Past the last instruction if there is none.
  size_t handler_of(uint32_t offset) const;

  std::vector<Instruction> instructions_;
  std::vector<Handler> handlers_;
};

}  // namespace unpin::python
