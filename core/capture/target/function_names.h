#pragma once

#include <span>
#include <string>
#include <vector>

#include "capture/target/memory.h"

namespace unpin {

/// The mangled name of the function that each instruction is in; empty where the library's file has
/// none. The instructions ascend. It takes one pass over the symbols, and keeps none of the others.
std::vector<std::string> function_names(Memory& memory, Address image,
                                        std::span<const Address> instructions);

}  // namespace unpin
