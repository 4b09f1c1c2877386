#pragma once

#include "capture/reuse/changed_blocks.h"
#include "capture/reuse/variables.h"

namespace unpin::reuse {

/// The changed part of the heap, at the time of the baseline or at that of the later look.
struct Moment {
  python::HeapView& heap;
  const Snapshot& names;  // has the strings and labels of `heap`
  ChangedBlocks changed;
  CachedNames cached;
};

}  // namespace unpin::reuse
