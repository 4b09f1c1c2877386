#pragma once

#include <vector>

#include "capture/native_search/pointer_search.h"

namespace unpin::native_search {

/// For each hit, whether the field or variable that it was found behind is shown to own objects of
/// its target's class: it is the only explanation of several of them, in this instance or in
/// others. A stale pointer is seldom that. `missing` has each node's unexplained count.
std::vector<bool> corroborate(const Snapshot& draft, const PointerSearch& search,
                              const Column<NodeId, uint32_t>& missing);

}  // namespace unpin::native_search
