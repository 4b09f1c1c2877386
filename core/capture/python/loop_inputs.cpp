#include "capture/python/loop_inputs.h"

#include <algorithm>

#include "capture/python/arguments.h"

namespace unpin::python {

std::vector<bool> locals_passed_in_loop(Memory& memory, const Layout& layout, Address code,
                                        uint32_t offset, uint64_t slots) {
  const Values values(memory, layout);
  const Pointers names = values.tuple(values.field(code, layout.code.names));
  const std::vector<Instruction> program = decode_bytecode(memory, layout, code);
  uint32_t first = offset, last = 0;
  for (const Instruction& each : program) {
    if (!is_jump(each.op) || each.argument > offset || each.offset < offset) continue;
    first = std::min(first, each.argument);
    last = each.offset;
  }
  std::vector<bool> passed(slots);
  for (size_t index = 0; index < program.size() && program[index].offset < last; ++index) {
    const Instruction& load = program[index];
    if (load.offset >= first && (load.op == Op::LoadFast || load.op == Op::LoadCell) &&
        load.argument < slots &&
        use_as_argument(program, index, names, values, layout) == Use::Computed)
      passed[load.argument] = true;
  }
  return passed;
}

}  // namespace unpin::python
