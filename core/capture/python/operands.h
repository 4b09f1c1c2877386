#pragma once

#include <optional>
#include <span>

#include "capture/python/bytecode.h"

namespace unpin::python {

/// How far back the start of one statement's expression is looked for.
inline constexpr size_t kLongestExpression = 256;

/// The last instruction of the operand on the left of the subscript or call at `index`.
std::optional<size_t> left_operand(std::span<const Instruction> program, size_t index,
                                   const Layout& layout);

}  // namespace unpin::python
