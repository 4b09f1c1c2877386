#pragma once

#include <vector>

#include "capture/python/values.h"

namespace unpin::python {

/// For each local slot, whether running on from `offset` could read it before assigning it.
std::vector<bool> locals_still_needed(Memory& memory, const Layout& layout, Address code,
                                      uint32_t offset, uint64_t slots);

}  // namespace unpin::python
