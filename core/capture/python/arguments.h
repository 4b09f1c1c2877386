#pragma once

#include "capture/python/bytecode.h"

namespace unpin::python {

/// What a call does with an argument, as far as the name of its function tells.
enum class Use : uint8_t {
  None,      // the value is no argument, or is only measured, as by `len` or `sum`
  Joined,    // into one array, as by `torch.cat`
  Computed,  // anything else
};

/// The use of the value that the instruction at `load` pushes. `names` are the code's co_names.
Use use_as_argument(std::span<const Instruction> program, size_t load, const Pointers& names,
                    const Values& values, const Layout& layout);

}  // namespace unpin::python
