#include <absl/container/flat_hash_set.h>

#include "capture/python/frames.h"
#include "capture/python/readers.h"

// A suspended greenlet has a call stack of its own, which no thread leads to.
namespace unpin::python {
namespace {

constexpr uint64_t kGreenletSize = 40, kGreenletState = 32;

void read_greenlet_frame(HeapView& heap, const Object& frame, Readout& out) {
  read_frame_contents(heap, frame, frame.address, out);
}

/// The layout of its C++ state changes between releases, but that has only one frame object.
Address top_frame_object(HeapView& heap, Address state) {
  constexpr uint64_t kWordsSearched = 16;
  for (uint64_t index = 0; index < kWordsSearched; ++index) {
    const Address word = heap.memory().pointer(state + index * platform::kWord);
    const Type* type = heap.type_of_object(word);
    if (type != nullptr && type->shape == Shape::Frame) return word;
  }
  return Address::Null;
}

void read_greenlet(HeapView& heap, const Object& greenlet, ClassId frame_class, Readout& out) {
  constexpr uint64_t kContents = 24;
  const Layout& layout = heap.layout();
  const Address top = top_frame_object(heap, greenlet.bytes.pointer(kGreenletState));
  if (top == Address::Null) return;
  const LabelId label = heap.label(LabelKind::Fixed, "gr_frame", LabelFlag::Hidden);
  absl::flat_hash_set<Address> seen;
  for (Address frame = layout.has_heap_frames ? top : heap.values().field(top, kContents);
       heap.memory().view(frame, layout.frame.slots) && !heap.running_frames().contains(frame) &&
       seen.insert(frame).second;
       frame = heap.memory().pointer(frame + layout.frame.previous)) {
    const FrameOwner owner = owner_of_frame(heap, frame);
    if (layout.has_heap_frames && owner == FrameOwner::FrameObject) {
      // This stands for the reference of the C call that runs the frame.
      out.link(frame, label);
    } else if (owner == FrameOwner::Thread) {
      out.link(Referent::native(frame, frame_class, 1), label);
    }
  }
}

}  // namespace

void add_greenlet_rule(HeapView& heap) {
  if (heap.globals_of("greenlet") == Address::Null) return;
  const ClassId frame_class =
      heap.types().add_native("suspended frame", Shape::Frame, read_greenlet_frame);
  heap.types().add_rule(
      {.name = "greenlet.greenlet",
       .read = [frame_class](HeapView& view, const Object& greenlet,
                             Readout& out) { read_greenlet(view, greenlet, frame_class, out); },
       .size = kGreenletSize,
       .is_complete = false});
}

}  // namespace unpin::python
