#pragma once

#include "capture/python/heap_view.h"

// Frames, which are objects before 3.11 and from then on parts of a thread or a generator.
namespace unpin::python {

/// Who a frame's references belong to.
enum class FrameOwner : uint8_t { Thread, Generator, FrameObject };

/// Any other value is that of a frame which the interpreter keeps for itself.
FrameOwner owner_of_frame(HeapView& heap, Address frame);

/// Reports the references of `frame` as those of `holder`, the object that is being read.
void read_frame_contents(HeapView& heap, const Object& holder, Address frame, Readout& out);

/// The rules for frame objects, generators and coroutines.
void add_frame_rules(HeapView& heap);

/// The line of the instruction at `offset`, which is in code units.
uint32_t line_at(HeapView& heap, Address code, uint32_t offset);

/// The offset, in code units, of the instruction that a running frame is executing.
uint32_t current_offset(HeapView& heap, Address frame);

/// The same for a generator or a coroutine, whether it runs or waits.
uint32_t offset_of_generator(HeapView& heap, Address generator);

/// The line of source that a running frame is executing.
uint32_t current_line(HeapView& heap, Address frame);

}  // namespace unpin::python
