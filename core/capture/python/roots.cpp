#include "capture/python/roots.h"

#include <absl/container/flat_hash_set.h>

#include "capture/python/exit_handlers.h"
#include "capture/python/frames.h"

namespace unpin::python {
namespace {

using platform::kWord;

void read_running_frame(HeapView& heap, const Object& frame, Readout& out) {
  read_frame_contents(heap, frame, frame.address, out);
}

void read_thread(HeapView& heap, const Object& thread, Readout& out) {
  const auto& layout = heap.layout().thread;
  const auto field = [&](uint64_t offset) {
    return heap.memory().pointer(thread.address + offset);
  };
  link_fixed(heap, out, field(layout.dict), "<thread dict>");
  link_fixed(heap, out, field(layout.context), "<context>");
  link_fixed(heap, out, field(layout.raised), "<raised exception>");
  link_fixed(heap, out, field(layout.handled), "<handled exception>");
  link_fixed(heap, out, field(layout.profiler), "<profile function>");
  link_fixed(heap, out, field(layout.tracer), "<trace function>");
  if (!heap.layout().has_exception_triples) return;
  for (const uint64_t value : {layout.raised, layout.handled}) {
    link_fixed(heap, out, field(value - kWord), "<exception type>");
    link_fixed(heap, out, field(value + kWord), "<traceback>");
  }
}

void read_interpreter(HeapView& heap, const Object& state, Readout& out) {
  const auto& layout = heap.layout().interpreter;
  Memory& memory = heap.memory();
  link_fixed(heap, out, memory.pointer(state.address + layout.sysdict), "<sys>");
  link_fixed(heap, out, memory.pointer(state.address + layout.builtins), "<builtins>");
  const Address modules = memory.pointer(state.address + layout.modules);
  link_fixed(heap, out, modules, "modules");
  const DictEntries entries = heap.values().entries(modules);
  for (uint64_t index = 0; index < entries.size(); ++index) {
    const Address module = entries.value(index);
    if (const Type* type = heap.type_of_object(module))
      out.add_object(module, Flags<NodeFlag>().set(NodeFlag::Root, type->shape == Shape::Module));
  }
}

struct RootClasses {
  ClassId interpreter, thread, frame, exit_handlers;
};

uint64_t id_of_thread(HeapView& heap, Address thread) {
  const auto& layout = heap.layout().thread;
  if (layout.native_id != 0) return heap.memory().word(thread + layout.native_id);
  // Before 3.11 there is only the pthread_t, which leads to the kernel's id under glibc.
  constexpr uint64_t kLargestId = 1U << 22U;
  const Address pthread = heap.memory().pointer(thread + layout.pthread);
  const auto id =
      heap.memory().get<uint32_t>(pthread + heap.memory().architecture().pthread_id_offset);
  return id != 0 && id <= kLargestId ? id : raw(pthread);
}

void add_frames(HeapView& heap, Address thread, ClassId running_frame, Roots& found) {
  const Layout& layout = heap.layout();
  Memory& memory = heap.memory();
  const Address stack =
      layout.thread.c_frame == 0 ? thread : memory.pointer(thread + layout.thread.c_frame);
  const Address innermost = memory.pointer(stack + layout.thread.current_frame);
  std::vector<Address> frames;
  for (Address frame = innermost; memory.view(frame, layout.frame.slots) &&
                                  heap.running_frames().add(frame, frame == innermost);
       frame = memory.pointer(frame + layout.frame.previous)) {
    if (owner_of_frame(heap, frame) == FrameOwner::Thread) frames.push_back(frame);
  }
  // Outermost first: that is the frame whose name for an object its author knows.
  for (size_t index = frames.size(); index-- > 0;)
    found.roots.push_back({frames[index], running_frame});
}

void add_threads(HeapView& heap, Address interpreter, const RootClasses& classes, Roots& found) {
  const Layout& layout = heap.layout();
  Memory& memory = heap.memory();
  absl::flat_hash_set<Address> seen;
  for (const Address thread : heap.python().threads(memory, interpreter)) {
    const StringId name = heap.string(std::to_string(id_of_thread(heap, thread)));
    found.roots.push_back({thread, classes.thread, raw(name)});
    add_frames(heap, thread, classes.frame, found);
    if (layout.thread.frame_chunk == 0) continue;

    // Past the running frames, these chunks keep the locals of frames that have returned.
    for (Address chunk = memory.pointer(thread + layout.thread.frame_chunk);
         memory.view(chunk, kWord) && seen.insert(chunk).second; chunk = memory.pointer(chunk)) {
      found.frame_chunks.push_back({chunk, chunk + memory.word(chunk + kWord)});
    }
  }
}

}  // namespace

Roots find_roots(HeapView& heap) {
  Roots found;
  Types& types = heap.types();
  const RootClasses classes{
      .interpreter = types.add_native("interpreter", Shape::Native, read_interpreter),
      .thread = types.add_native("thread", Shape::Thread, read_thread),
      .frame = types.add_native("running frame", Shape::Frame, read_running_frame),
      .exit_handlers = types.add_native(kExitHandlers, Shape::List, read_exit_handlers)};
  for (const Address state : heap.python().states(heap.memory())) {
    found.roots.push_back({state, classes.interpreter});
    add_threads(heap, state, classes, found);
    if (const Address handlers = find_exit_handlers(heap, state); handlers != Address::Null) {
      found.roots.push_back({handlers, classes.exit_handlers});
    }
  }
  return found;
}

}  // namespace unpin::python
