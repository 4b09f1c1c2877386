#pragma once

#include <vector>

#include "base/huge_pages.h"
#include "capture/target/target.h"

namespace unpin {

/// Our room for a copy of some of a target's addresses, with a margin for them to grow into.
struct Mirror {
  AddressRange range;
  ZeroPages pages;
};

/// What one capture of a process leaves for the next: its room, which is slow to fault in anew.
/// Nothing of its contents is believed, and the kernel takes it back if memory runs short.
struct SpareMirrors {
  std::vector<Mirror> mirrors;
};

}  // namespace unpin
