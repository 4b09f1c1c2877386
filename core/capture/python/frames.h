#pragma once

#include "capture/python/walker.h"

// Frames, which are objects before 3.11 and from then on parts of a thread or a generator.
namespace unpin::python {

/// Who a frame's references belong to.
enum class FrameOwner : uint8_t { Thread, Generator, FrameObject };

/// Any other value is that of a frame which the interpreter keeps for itself.
FrameOwner owner_of_frame(Walker& walker, Address frame);

/// Adds the edges of a frame to `holder`, the node that is being read.
void read_frame_contents(Walker& walker, NodeId holder, Address frame);

/// The rules for frame objects, generators and coroutines.
void learn_frames(Walker& walker);

/// The line of source that a running frame is executing.
uint32_t current_line(Walker& walker, Address frame);

}  // namespace unpin::python
