#pragma once

#include "capture/cpp/rtti.h"
#include "capture/native_search/pointer_search.h"

namespace unpin::native_search {

/// The search gives a block to the first pointer that reaches it, which may be a stale one in an
/// empty slot of some table. This moves such a block under another pointer to it, if that pointer
/// is like those that own several other blocks, and the first is like none.
void prefer_usual_parents(const Snapshot& draft, const malloc::HeapMap& heap, cpp::Rtti& rtti,
                          PointerSearch& search);

}  // namespace unpin::native_search
