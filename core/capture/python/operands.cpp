#include "capture/python/operands.h"

#include <algorithm>

namespace unpin::python {
namespace {

// The operand starts at the same column as the whole, and whatever is in the brackets starts later.
std::optional<size_t> by_columns(std::span<const Instruction> program, size_t index) {
  const Instruction& whole = program[index];
  if (whole.column < 0) return std::nullopt;
  for (size_t distance = 1; distance <= std::min(index, kLongestExpression); ++distance) {
    const size_t before = index - distance;
    const Instruction& each = program[before];
    if (each.line != whole.line || each.column < 0) continue;
    // What packs a call's arguments, as for `**options`, has the position of the call itself.
    if (whole.op == Op::Call && each.column == whole.column &&
        each.end_column == whole.end_column &&
        (each.op == Op::LoadConstant || each.op == Op::BuildContainer || each.op == Op::Other))
      continue;
    if (each.column == whole.column) return before;
    // The second of a pair has no position, but it starts the whole if the first is outside.
    const bool is_outside = each.column < whole.column || each.column >= whole.end_column;
    if (is_outside && program[before + 1].offset == each.offset) return before + 1;
  }
  return std::nullopt;
}

// Undoes instructions until all that lay above the operand on the stack is gone.
std::optional<size_t> by_stack(std::span<const Instruction> program, size_t index) {
  const bool is_call = program[index].op == Op::Call;
  int above = is_call ? -program[index].stack_effect : 1;
  for (size_t distance = 1; distance <= std::min(index, kLongestExpression); ++distance) {
    const size_t before = index - distance;
    const Instruction& each = program[before];
    if (above < 0 || each.op == Op::Exit || each.op == Op::Shuffle) break;
    if (above == 0 && !is_jump(each.op)) return before;
    if (above == 1 && is_call && each.op == Op::LoadMethod) return before;
    // A jump ends the other arm of a conditional, which has pushed a value of its own.
    above -= each.op == Op::Jump ? -1 : each.stack_effect;
  }
  return std::nullopt;
}

}  // namespace

std::optional<size_t> left_operand(std::span<const Instruction> program, size_t index,
                                   const Layout& layout) {
  return layout.line_table == LineTable::Locations ? by_columns(program, index)
                                                   : by_stack(program, index);
}

}  // namespace unpin::python
