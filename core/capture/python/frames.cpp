#include "capture/python/frames.h"

#include "capture/python/line_table.h"
#include "capture/python/readers.h"

namespace unpin::python {
namespace {

using platform::kWord;

// A _PyStackRef with this bit is not in its object's count. With the next one too it is an integer.
constexpr uint64_t kUncounted = 1, kTags = 3;

Address untagged(Address reference) { return Address{raw(reference) & ~kUncounted}; }

/// An uncounted reference borrows from another frame's, unless its object's count is deferred.
void link_reference(Walker& walker, Address reference, LabelId label, bool is_certain = true) {
  if (!walker.layout().has_stack_references || (raw(reference) & kTags) == 0) {
    if (is_certain) {
      walker.link(reference, label);
    } else {
      walker.link_if_object(reference, label);
    }
  } else if ((raw(reference) & kTags) == kUncounted &&
             walker.counts().is_deferred(untagged(reference))) {
    const NodeId target = walker.guess_node_at(untagged(reference));
    if (target == NodeId::None) return;
    walker.builder().add_edge(target, label);
    ++walker.draft().owners[target];
  }
}

void link_reference(Walker& walker, Address reference, std::string_view name) {
  if (reference != Address::Null)
    link_reference(walker, reference, walker.builder().label(LabelKind::Fixed, name));
}

/// How many slots are in use; nothing for a frame that keeps that in a register as it runs.
std::optional<uint64_t> slots_in_use(Walker& walker, Address frame, uint64_t locals) {
  const Layout& layout = walker.layout();
  const Address field = frame + layout.frame.stack_top;
  Memory& memory = walker.memory();
  if (!layout.has_stack_references && layout.minor != 9) {
    const auto top = memory.get<int32_t>(field);
    return top < 0 ? std::nullopt : std::optional((layout.has_heap_frames ? locals : 0) + top);
  }
  const Address top = memory.pointer(field);
  // In 3.9 it is null once the frame has finished, too.
  constexpr uint64_t kIsExecuting = 116;
  if (top == Address::Null && layout.minor == 9 && memory.get<uint8_t>(frame + kIsExecuting) == 0)
    return locals;
  // From 3.14 it is never null, but is brought up to date only for a call.
  if (top == Address::Null || walker.running_frames().is_innermost(frame)) return std::nullopt;
  return (raw(top) - raw(frame + layout.frame.slots)) / kWord;
}

/// In code units.
uint32_t last_instruction(Walker& walker, Address frame, Address code) {
  const Layout& layout = walker.layout();
  Memory& memory = walker.memory();
  if (layout.has_heap_frames)
    return memory.get<uint32_t>(frame + layout.frame.instruction) / layout.jump_unit;
  Address first = walker.values().body(code) + layout.code.size;
  if (layout.code.bytecode_copies != 0) {
    const uint64_t copy = memory.get<uint32_t>(frame + layout.frame.bytecode_copy);
    first = memory.pointer(walker.values().field(code, layout.code.bytecode_copies) +
                           (1 + copy) * kWord);
  }
  return static_cast<uint32_t>((memory.word(frame + layout.frame.instruction) - raw(first)) / 2);
}

void link_slots(Walker& walker, NodeId holder, Address frame, Address code) {
  const Layout& layout = walker.layout();
  const bool is_suspended = walker.draft().has(holder, NodeFlag::Suspended);
  const std::vector<LabelId>& locals = walker.codes().local_labels(
      code, is_suspended ? last_instruction(walker, frame, code) : kNone);
  const std::optional<uint64_t> in_use = slots_in_use(walker, frame, locals.size());
  const uint64_t room = locals.size() + walker.values().get<uint32_t>(code, layout.code.stack_size);
  const Pointers slots(walker.memory(), frame + layout.frame.slots,
                       std::min(in_use.value_or(room), room));
  for (uint64_t slot = 0; slot < std::min(slots.size(), locals.size()); ++slot)
    link_reference(walker, slots[slot], locals[slot]);
  if (slots.size() > locals.size()) {
    // Where the top is not known, the counts later show which slots are stale.
    const LabelId label = walker.builder().label(
        LabelKind::Fixed, "<value stack>", Flags<LabelFlag>().set(LabelFlag::Inferred, !in_use));
    for (uint64_t slot = locals.size(); slot < slots.size(); ++slot)
      link_reference(walker, slots[slot], label, in_use.has_value());
  }
  walker.add_size(holder, layout.frame.slots + in_use.value_or(locals.size()) * kWord);
}

Address code_of(Walker& walker, Address frame) {
  return untagged(walker.memory().pointer(frame + walker.layout().frame.code));
}

void read_frame_object(Walker& walker, const Object& object) {
  constexpr uint64_t kContents = 24;
  const Address frame =
      walker.layout().has_heap_frames ? object.address : object.bytes.pointer(kContents);
  if (owner_of_frame(walker, frame) == FrameOwner::FrameObject) {
    read_frame_contents(walker, object.node, frame);
  } else {
    set_scope(walker, object.node, code_of(walker, frame));
  }
}

void read_generator_of_heap_frame(Walker& walker, const Object& generator) {
  const Layout& layout = walker.layout();
  const Address frame = generator.bytes.pointer(layout.generator.frame);
  const Address code = generator.bytes.pointer(layout.generator.code);
  const bool is_running = walker.running_frames().contains(frame);
  const bool has_started =
      frame != Address::Null && walker.memory().get<int32_t>(frame + layout.frame.instruction) >= 0;
  walker.draft()
      .flags[generator.node]
      .set(NodeFlag::Suspended, has_started && !is_running)
      .set(NodeFlag::Root, is_running);
  if (frame != Address::Null) read_frame_contents(walker, generator.node, frame);
  walker.link(code, "gi_code");
  set_scope(walker, generator.node, code, generator.bytes.pointer(layout.generator.qualname));
}

void read_generator(Walker& walker, const Object& generator) {
  const Layout& layout = walker.layout();
  const auto& states = layout.generator_state;
  const auto state = generator.bytes.get<int8_t>(layout.generator.state);
  walker.draft()
      .flags[generator.node]
      .set(NodeFlag::Suspended, states.first_suspended <= state && state <= states.last_suspended)
      .set(NodeFlag::Root, state == states.running);
  const Address frame = generator.body + layout.generator.frame;
  if (state < states.cleared) read_frame_contents(walker, generator.node, frame);
  // The generator, not its frame, keeps the code once it has finished.
  if (layout.generator.code != 0 || state >= states.cleared) {
    const Address code =
        walker.memory().pointer(layout.generator.code != 0 ? generator.body + layout.generator.code
                                                           : frame + layout.frame.code);
    link_reference(walker, code, "gi_code");
    set_scope(walker, generator.node, untagged(code));
  }
}

}  // namespace

FrameOwner owner_of_frame(Walker& walker, Address frame) {
  const Address owner = frame + walker.layout().frame.owner;
  if (!walker.layout().has_heap_frames) return walker.memory().get<FrameOwner>(owner);
  if (walker.memory().word(owner) != 0) return FrameOwner::Generator;
  return walker.running_frames().contains(frame) ? FrameOwner::Thread : FrameOwner::FrameObject;
}

uint32_t current_line(Walker& walker, Address frame) {
  // A frame that has not started is at instruction -1, which is far beyond any real one.
  constexpr uint32_t kNotStarted = uint32_t{1} << 30U;
  const Layout& layout = walker.layout();
  const Values& values = walker.values();
  const Address code = code_of(walker, frame);
  const auto first_line = values.get<uint32_t>(code, layout.code.first_line);
  Instruction instruction{.offset = last_instruction(walker, frame, code)};
  if (instruction.offset >= kNotStarted) return first_line;
  Positions(layout.line_table, values.bytes(values.field(code, layout.code.line_table)), first_line)
      .locate(instruction);
  return instruction.line;
}

void read_frame_contents(Walker& walker, NodeId holder, Address frame) {
  const auto& layout = walker.layout().frame;
  const View bytes = walker.memory().view(frame, layout.slots);
  const Address code = code_of(walker, frame);
  set_scope(walker, holder, code);
  if (walker.draft().scope(holder) == ScopeId::None) return;

  link_slots(walker, holder, frame, code);
  link_reference(walker, bytes.pointer(layout.code), "f_code");
  if (!walker.layout().has_heap_frames)
    link_reference(walker, bytes.pointer(layout.function), "<function>");
  walker.link(bytes.pointer(layout.locals), "f_locals");
  if (!walker.layout().has_heap_frames) {
    walker.link(bytes.pointer(layout.frame_object), "<frame object>");
  } else if (walker.known_node_at(frame) != holder) {
    walker.link(frame, "<frame object>");
  }
}

void learn_frames(Walker& walker) {
  using enum LabelKind;
  const Layout& layout = walker.layout();
  const auto& generator = layout.generator;
  std::vector<NamedField> generator_fields = {{generator.name, "__name__"},
                                              {generator.qualname, "__qualname__"},
                                              {generator.handled, "<handled exception>"}};
  if (layout.has_exception_triples) {
    generator_fields.push_back({generator.handled - kWord, "<handled type>"});
    generator_fields.push_back({generator.handled + kWord, "<handled traceback>"});
  }
  // A plain generator may have this field too, but leaves it uninitialised.
  std::vector<NamedField> coroutine_fields = generator_fields;
  coroutine_fields.push_back({generator.finalizer, "<origin or finalizer>"});
  const Reader read = layout.has_heap_frames ? read_generator_of_heap_frame : read_generator;
  // clang-format off
  const std::vector<KnownType> frames = {
      {"frame", Shape::Frame, read_frame_object,
       {{24, "f_back"}, {40, "f_builtins"}, {48, "f_globals"}, {80, "f_trace", Attribute}}, 368},
      {"frame", Shape::Frame, read_frame_object,
       {{24, "f_back"}, {40, "f_builtins"}, {48, "f_globals"}, {72, "f_trace", Attribute}}, 360},
      {"frame", Shape::Frame, read_frame_object, {{16, "f_back"}, {32, "f_trace", Attribute}}, 120},
      {"frame", Shape::Frame, read_frame_object,
       {{16, "f_back"}, {32, "f_trace", Attribute}, {48, "f_locals"}, {56, "f_locals"}}, 136},
      {"frame", Shape::Frame, read_frame_object,
       {{16, "f_back"}, {32, "f_trace", Attribute}, {48, "f_locals"}, {56, "f_locals"},
        {64, "<overwritten locals>"}}, 152},
      {"generator", Shape::Generator, read, generator_fields},
      {"coroutine", Shape::Generator, read, coroutine_fields},
      {"async_generator", Shape::Generator, read, coroutine_fields},
  };
  // clang-format on
  for (const KnownType& known : frames) walker.types().learn(known);
}

}  // namespace unpin::python
