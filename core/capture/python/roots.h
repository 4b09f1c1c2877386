#pragma once

#include <vector>

#include "capture/python/heap_view.h"

namespace unpin::python {

/// A structure of the interpreter that keeps objects alive without being one.
struct Root {
  Address address;
  ClassId type;
  uint32_t detail = kNone;
};

struct Roots {
  /// Each thread is followed by its running frames, the outermost first.
  std::vector<Root> roots;
  /// The memory that the running frames are in.
  std::vector<AddressRange> frame_chunks;
};

/// Finds each interpreter with its threads, running frames and exit handlers. It also fills in
/// `heap.running_frames()`, so call it before any object is read.
Roots find_roots(HeapView& heap);

}  // namespace unpin::python
