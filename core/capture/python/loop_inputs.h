#pragma once

#include <vector>

#include "capture/python/values.h"

namespace unpin::python {

/// For each local slot, whether a loop around `offset` passes it to a call that computes from it.
/// A decoder does so with its KV cache, and a loop that only gathers results does not.
std::vector<bool> locals_passed_in_loop(Memory& memory, const Layout& layout, Address code,
                                        uint32_t offset, uint64_t slots);

}  // namespace unpin::python
