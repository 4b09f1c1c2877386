#include "python/roots.h"

#include <absl/container/flat_hash_set.h>

#include "python/readers.h"

namespace unpin::python {
namespace {

using platform::kWord;

/// Follows one direction of a circular list, checking each link against the opposite one. A thread
/// may have stopped halfway through linking an object; the list is then open at that place.
bool add_list(Walker& walker, Address head, bool forward, bool frozen, Progress& progress) {
  const auto neighbour = [&](Address link, bool next) {
    return Address{walker.memory().word(link + (next ? 0 : kWord)) & ~abi::kGcLinkFlags};
  };
  for (Address link = head;;) {
    const Address following = neighbour(link, forward);
    if (following == head) return true;
    if (following == Address::Null || neighbour(following, !forward) != link) return false;
    link = following;
    if (walker.draft().node_count() % 1024 == 0) progress.at("listing objects");
    const NodeId node = walker.node_at(link + abi::kGcHeader);
    if (node != NodeId::None)
      walker.draft().flags[node].set(NodeFlag::Tracked).set(NodeFlag::Frozen, frozen);
  }
}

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
  walker.link(field(abi::kThreadProfiler), "<profile function>");
  walker.link(field(abi::kThreadTracer), "<trace function>");
}

void read_interpreter(Walker& walker, const Object& state) {
  const auto& layout = walker.layout().interpreter;
  Memory& memory = walker.memory();
  walker.link(memory.pointer(state.address + layout.sysdict), "<sys>");
  walker.link(memory.pointer(state.address + layout.builtins), "<builtins>");
  const Address modules = memory.pointer(state.address + layout.modules);
  walker.link(modules, "modules");
  const DictEntries entries(memory, memory.pointer(modules + kDictKeys));
  for (uint64_t index = 0; index < entries.size(); ++index) {
    const NodeId module = walker.node_at(entries.value(index));
    if (module != NodeId::None && walker.draft().shape(module) == Shape::Module) {
      walker.draft().flags[module].set(NodeFlag::Root);
    }
  }
}

/// atexit's state is {callback** array; int count; int capacity}, and a callback is {function,
/// args, kwargs}.
Pointers exit_handlers_at(Walker& walker, Address state) {
  const auto count = walker.memory().get<uint32_t>(state + kWord);
  const auto capacity = walker.memory().get<uint32_t>(state + kWord + 4);
  if (capacity < 32 || capacity % 16 != 0 || count > capacity) return {};
  return {walker.memory(), walker.memory().pointer(state), count};
}

// Its place in the interpreter is no stable interface, so it is found by its shape.
Address find_exit_handlers(Walker& walker, Address interpreter) {
  constexpr uint64_t kSearched = 8192;
  for (uint64_t offset = 0; offset < kSearched; offset += kWord) {
    const Pointers handlers = exit_handlers_at(walker, interpreter + offset);
    uint64_t registered = 0;
    uint64_t plausible = 0;
    for (uint64_t index = 0; index < handlers.size() && registered == plausible; ++index) {
      if (handlers[index] == Address::Null) continue;
      ++registered;
      plausible += uint64_t{walker.values().has_type_flag(
          walker.memory().pointer(handlers[index] + kWord), abi::kTupleFlag)};
    }
    if (registered != 0 && registered == plausible) return interpreter + offset;
  }
  return Address::Null;
}

void read_exit_handlers(Walker& walker, const Object& state) {
  const Pointers handlers = exit_handlers_at(walker, state.address);
  for (uint64_t index = 0; index < handlers.size(); ++index) {
    const Pointers call(walker.memory(), handlers[index], 3);
    for (uint64_t part = 0; part < call.size(); ++part)
      walker.link(call[part], walker.labels().item);
  }
}

struct RootClasses {
  ClassId interpreter, thread, frame, exit_handlers;
};

void add_threads(Walker& walker, Address interpreter, const RootClasses& classes,
                 std::vector<AddressRange>& frame_chunks) {
  const Layout& layout = walker.layout();
  Memory& memory = walker.memory();
  absl::flat_hash_set<Address> seen;
  for (Address thread = memory.pointer(interpreter + layout.interpreter.threads);
       memory.pointer(thread + abi::kThreadInterpreter) == interpreter &&
       seen.insert(thread).second;
       thread = memory.pointer(thread + abi::kThreadNext)) {
    const StringId name =
        walker.builder().string(std::to_string(memory.word(thread + layout.thread.native_id)));
    const NodeId node = add_root(walker, thread, classes.thread);
    walker.draft().detail[node] = raw(name);

    // Past the running frames, these chunks keep the locals of frames that have returned.
    for (Address chunk = memory.pointer(thread + layout.thread.frame_chunk);
         memory.view(chunk, kWord) && seen.insert(chunk).second; chunk = memory.pointer(chunk)) {
      frame_chunks.push_back({chunk, chunk + memory.word(chunk + kWord)});
    }

    std::vector<Address> frames;
    for (Address frame = memory.pointer(memory.pointer(thread + abi::kThreadCFrame) +
                                        layout.thread.current_frame);
         memory.view(frame, abi::kFrameLocalsPlus) && seen.insert(frame).second;
         frame = memory.pointer(frame + layout.frame.previous)) {
      if (memory.get<FrameOwner>(frame + layout.frame.owner) == FrameOwner::Thread)
        frames.push_back(frame);
    }
    // Outermost first: that is the frame whose name for an object its author knows.
    for (size_t index = frames.size(); index-- > 0;) add_root(walker, frames[index], classes.frame);
  }
}

}  // namespace

void add_tracked_objects(Walker& walker, Progress& progress) {
  for (const Address state : walker.python().states(walker.memory())) {
    const Address gc = state + walker.layout().interpreter.gc;
    const Address young = gc + abi::kGcGenerations;
    walker.draft().process.collector_enabled =
        walker.memory().get<int32_t>(gc + abi::kGcEnabled) != 0;
    for (const Address head : {gc + abi::kGcPermanent, young + 2 * abi::kGenerationSize,
                               young + abi::kGenerationSize, young}) {
      const bool frozen = head == gc + abi::kGcPermanent;
      if (add_list(walker, head, true, frozen, progress)) continue;
      add_list(walker, head, false, frozen, progress);
      walker.warn(
          "A list of the collector was being changed, so a few dead objects may be missing.");
    }
  }
}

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

}  // namespace unpin::python
