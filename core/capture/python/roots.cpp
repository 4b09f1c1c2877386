#include "capture/python/roots.h"

#include <absl/container/flat_hash_set.h>

#include "capture/python/exit_handlers.h"
#include "capture/python/frames.h"

namespace unpin::python {
namespace {

using platform::kWord;

NodeId add_root(Walker& walker, Address address, ClassId type) {
  const NodeId node = walker.builder().add_node(address, type, 0);
  walker.draft().flags[node].set(NodeFlag::Root);
  return node;
}

void read_running_frame(Walker& walker, const Object& frame) {
  read_frame_contents(walker, frame.node, frame.address);
}

void read_thread(Walker& walker, const Object& thread) {
  const auto& layout = walker.layout().thread;
  const auto field = [&](uint64_t offset) {
    return walker.memory().pointer(thread.address + offset);
  };
  walker.link(field(layout.dict), "<thread dict>");
  walker.link(field(layout.context), "<context>");
  walker.link(field(layout.raised), "<raised exception>");
  walker.link(field(layout.handled), "<handled exception>");
  walker.link(field(layout.profiler), "<profile function>");
  walker.link(field(layout.tracer), "<trace function>");
  if (!walker.layout().has_exception_triples) return;
  for (const uint64_t value : {layout.raised, layout.handled}) {
    walker.link(field(value - kWord), "<exception type>");
    walker.link(field(value + kWord), "<traceback>");
  }
}

void read_interpreter(Walker& walker, const Object& state) {
  const auto& layout = walker.layout().interpreter;
  Memory& memory = walker.memory();
  walker.link(memory.pointer(state.address + layout.sysdict), "<sys>");
  walker.link(memory.pointer(state.address + layout.builtins), "<builtins>");
  const Address modules = memory.pointer(state.address + layout.modules);
  walker.link(modules, "modules");
  const DictEntries entries = walker.values().entries(modules);
  for (uint64_t index = 0; index < entries.size(); ++index) {
    const NodeId module = walker.node_at(entries.value(index));
    if (module != NodeId::None && walker.draft().shape(module) == Shape::Module) {
      walker.draft().flags[module].set(NodeFlag::Root);
    }
  }
}

struct RootClasses {
  ClassId interpreter, thread, frame, exit_handlers;
};

uint64_t id_of_thread(Walker& walker, Address thread) {
  const auto& layout = walker.layout().thread;
  if (layout.native_id != 0) return walker.memory().word(thread + layout.native_id);
  // Before 3.11 there is only the pthread_t, which leads to the kernel's id under glibc.
  constexpr uint64_t kLargestId = 1U << 22U;
  const Address pthread = walker.memory().pointer(thread + layout.pthread);
  const auto id =
      walker.memory().get<uint32_t>(pthread + walker.memory().architecture().pthread_id_offset);
  return id != 0 && id <= kLargestId ? id : raw(pthread);
}

void add_frames(Walker& walker, Address thread, ClassId running_frame) {
  const Layout& layout = walker.layout();
  Memory& memory = walker.memory();
  const Address stack =
      layout.thread.c_frame == 0 ? thread : memory.pointer(thread + layout.thread.c_frame);
  const Address innermost = memory.pointer(stack + layout.thread.current_frame);
  std::vector<Address> frames;
  for (Address frame = innermost; memory.view(frame, layout.frame.slots) &&
                                  walker.running_frames().add(frame, frame == innermost);
       frame = memory.pointer(frame + layout.frame.previous)) {
    if (owner_of_frame(walker, frame) == FrameOwner::Thread) frames.push_back(frame);
  }
  // Outermost first: that is the frame whose name for an object its author knows.
  std::vector<NodeId> nodes;
  for (size_t index = frames.size(); index-- > 0;)
    nodes.push_back(add_root(walker, frames[index], running_frame));
  walker.running_frames().add_stack(std::move(nodes));
}

void add_threads(Walker& walker, Address interpreter, const RootClasses& classes,
                 std::vector<AddressRange>& frame_chunks) {
  const Layout& layout = walker.layout();
  Memory& memory = walker.memory();
  absl::flat_hash_set<Address> seen;
  for (const Address thread : walker.python().threads(memory, interpreter)) {
    const StringId name = walker.builder().string(std::to_string(id_of_thread(walker, thread)));
    const NodeId node = add_root(walker, thread, classes.thread);
    walker.draft().detail[node] = raw(name);
    add_frames(walker, thread, classes.frame);
    if (layout.thread.frame_chunk == 0) continue;

    // Past the running frames, these chunks keep the locals of frames that have returned.
    for (Address chunk = memory.pointer(thread + layout.thread.frame_chunk);
         memory.view(chunk, kWord) && seen.insert(chunk).second; chunk = memory.pointer(chunk)) {
      frame_chunks.push_back({chunk, chunk + memory.word(chunk + kWord)});
    }
  }
}

}  // namespace

std::vector<AddressRange> add_roots(Walker& walker) {
  std::vector<AddressRange> frame_chunks;
  Types& types = walker.types();
  const RootClasses classes{
      .interpreter = types.add_native("interpreter", Shape::Native, read_interpreter),
      .thread = types.add_native("thread", Shape::Thread, read_thread),
      .frame = types.add_native("running frame", Shape::Frame, read_running_frame),
      .exit_handlers = types.add_native(kExitHandlers, Shape::List, read_exit_handlers)};
  for (const Address state : walker.python().states(walker.memory())) {
    add_root(walker, state, classes.interpreter);
    add_threads(walker, state, classes, frame_chunks);
    if (const Address handlers = find_exit_handlers(walker, state); handlers != Address::Null) {
      add_root(walker, handlers, classes.exit_handlers);
    }
  }
  return frame_chunks;
}

void record_stacks(Walker& walker) {
  for (const std::vector<NodeId>& nodes : walker.running_frames().stacks()) {
    StackId stack = StackId::None;
    for (const NodeId node : nodes) {
      const ScopeId scope = walker.draft().scope(node);
      const uint32_t line =
          scope == ScopeId::None ? 0 : current_line(walker, walker.draft().address[node]);
      stack = walker.builder().stack({.caller = stack, .scope = scope, .line = line});
      walker.builder().add_running_frame(node, stack);
    }
  }
}

}  // namespace unpin::python
