#include "capture/python/loop_inputs.h"

#include <algorithm>
#include <array>

#include "capture/python/operands.h"

namespace unpin::python {
namespace {

// The functions of Python and the array libraries that only measure an argument or join it to more.
constexpr auto kPassiveFunctions =
    std::to_array<std::string_view>({"len", "print", "cat", "concat", "concatenate", "stack",
                                     "vstack", "hstack", "append", "extend", "join"});
constexpr auto kMeasures =
    std::to_array<std::string_view>({"shape", "size", "nbytes", "dtype", "device"});

class LoopReader {
 public:
  LoopReader(Memory& memory, const Layout& layout, Address code)
      : layout_(layout),
        values_(memory, layout),
        names_(values_.tuple(values_.field(code, layout.code.names))),
        program_(decode_bytecode(memory, layout, code)) {}

  std::vector<bool> inputs(uint32_t offset, uint64_t slots) const {
    uint32_t first = offset, last = 0;
    for (const Instruction& each : program_) {
      if (!is_jump(each.op) || each.argument > offset || each.offset < offset) continue;
      first = std::min(first, each.argument);
      last = each.offset;
    }
    std::vector<bool> passed(slots);
    for (size_t index = 0; index + 1 < program_.size() && program_[index].offset < last; ++index) {
      const Instruction& load = program_[index];
      if (load.offset >= first && (load.op == Op::LoadFast || load.op == Op::LoadCell) &&
          load.argument < slots && is_passed(index))
        passed[load.argument] = true;
    }
    return passed;
  }

 private:
  bool names_one_of(size_t index, std::span<const std::string_view> names) const {
    const Instruction& load = program_[index];
    return load.op >= Op::LoadGlobal && load.op <= Op::LoadMethod &&
           std::ranges::count(names, values_.string(names_[load.argument])) != 0;
  }

  /// Whether the value that the instruction at `load` pushes ends up as an argument.
  bool is_passed(size_t load) const {
    const Op next = program_[load + 1].op;
    if (next == Op::LoadMethod || (next == Op::LoadAttribute && names_one_of(load + 1, kMeasures)))
      return false;
    for (size_t index = load + 1; index < std::min(program_.size(), load + kLongestExpression);
         ++index) {
      const Op op = program_[index].op;
      if ((op >= Op::StoreFast && op <= Op::StoreItem) || op == Op::Exit) return false;
      if (op != Op::Call) continue;
      const std::optional<size_t> callee = left_operand(program_, index, layout_);
      if (!callee) return true;
      if (*callee < load) return !names_one_of(*callee, kPassiveFunctions);
    }
    return false;
  }

  const Layout& layout_;
  Values values_;
  Pointers names_;
  std::vector<Instruction> program_;
};

}  // namespace

std::vector<bool> locals_passed_in_loop(Memory& memory, const Layout& layout, Address code,
                                        uint32_t offset, uint64_t slots) {
  return LoopReader(memory, layout, code).inputs(offset, slots);
}

}  // namespace unpin::python
