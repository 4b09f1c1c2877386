#include "capture/python/arguments.h"

#include <algorithm>
#include <array>

#include "capture/python/operands.h"

namespace unpin::python {
namespace {

// The functions of Python and of the array libraries that loops log and gather results with.
constexpr auto kMeasuringFunctions =
    std::to_array<std::string_view>({"len", "print", "sum", "min", "max", "mean", "median", "map",
                                     "zip", "enumerate", "list", "sorted", "getsizeof"});
constexpr auto kJoiningFunctions = std::to_array<std::string_view>(
    {"cat", "concat", "concatenate", "stack", "vstack", "hstack", "append", "extend", "join"});
constexpr auto kMeasures =
    std::to_array<std::string_view>({"shape", "size", "nbytes", "dtype", "device"});

}  // namespace

Use use_as_argument(std::span<const Instruction> program, size_t load, const Pointers& names,
                    const Values& values, const Layout& layout) {
  const auto names_one_of = [&](size_t index, std::span<const std::string_view> list) {
    const Instruction& each = program[index];
    return each.op >= Op::LoadGlobal && each.op <= Op::LoadMethod &&
           std::ranges::count(list, values.string(names[each.argument])) != 0;
  };
  for (size_t index = load + 1; index < std::min(program.size(), load + kLongestExpression);
       ++index) {
    const Op op = program[index].op;
    const bool takes_a_part =
        index == load + 1 &&
        (op == Op::LoadMethod || (op == Op::LoadAttribute && names_one_of(index, kMeasures)));
    if (takes_a_part || (op >= Op::StoreFast && op <= Op::StoreItem) || op == Op::Exit) break;
    if (op != Op::Call) continue;
    const std::optional<size_t> callee = left_operand(program, index, layout);
    if (!callee) return Use::Computed;
    if (*callee >= load) continue;
    if (names_one_of(*callee, kMeasuringFunctions)) break;
    return names_one_of(*callee, kJoiningFunctions) ? Use::Joined : Use::Computed;
  }
  return Use::None;
}

}  // namespace unpin::python
