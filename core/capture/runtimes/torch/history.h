#pragma once

#include "capture/cpp/rtti.h"
#include "capture/python/walker.h"

namespace unpin::torch {

/// The Python stack in a `CapturedTraceback`, which torch.cuda.memory._record_memory_history() has
/// the allocator keep for each block. None if something else is there.
StackId read_captured_traceback(python::Walker& walker, cpp::Rtti& rtti, Address traceback);

}  // namespace unpin::torch
