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
void link_reference(HeapView& heap, Readout& out, Address reference, LabelId label,
                    bool is_certain = true) {
  if (!heap.layout().has_stack_references || (raw(reference) & kTags) == 0) {
    if (is_certain) {
      out.link(reference, label);
    } else {
      out.link_if_object(reference, label);
    }
  } else if ((raw(reference) & kTags) == kUncounted &&
             heap.counts().is_deferred(untagged(reference))) {
    out.link_uncounted(untagged(reference), label);
  }
}

void link_reference(HeapView& heap, Readout& out, Address reference, std::string_view name) {
  if (reference != Address::Null)
    link_reference(heap, out, reference, heap.label(LabelKind::Fixed, name));
}

/// How many slots are in use; nothing for a frame that keeps that in a register as it runs.
std::optional<uint64_t> slots_in_use(HeapView& heap, Address frame, uint64_t locals) {
  const Layout& layout = heap.layout();
  const Address field = frame + layout.frame.stack_top;
  Memory& memory = heap.memory();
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
  if (top == Address::Null || heap.running_frames().is_innermost(frame)) return std::nullopt;
  return (raw(top) - raw(frame + layout.frame.slots)) / kWord;
}

/// The offset, in code units, of the instruction that the frame ran last.
uint32_t last_instruction(HeapView& heap, Address frame, Address code) {
  const Layout& layout = heap.layout();
  Memory& memory = heap.memory();
  if (layout.has_heap_frames)
    return memory.get<uint32_t>(frame + layout.frame.instruction) / layout.jump_unit;
  Address first = heap.values().body(code) + layout.code.size;
  if (layout.code.bytecode_copies != 0) {
    const uint64_t copy = memory.get<uint32_t>(frame + layout.frame.bytecode_copy);
    first =
        memory.pointer(heap.values().field(code, layout.code.bytecode_copies) + (1 + copy) * kWord);
  }
  return static_cast<uint32_t>((memory.word(frame + layout.frame.instruction) - raw(first)) / 2);
}

void link_slots(HeapView& heap, Readout& out, Address frame, Address code) {
  const Layout& layout = heap.layout();
  const bool is_suspended = out.flags().has(NodeFlag::Suspended);
  const bool goes_on = is_suspended || heap.running_frames().contains(frame);
  const std::vector<LabelId>& locals = heap.codes().local_labels(
      code, goes_on ? last_instruction(heap, frame, code) : kNone, is_suspended);
  const std::optional<uint64_t> in_use = slots_in_use(heap, frame, locals.size());
  const uint64_t room = locals.size() + heap.values().get<uint32_t>(code, layout.code.stack_size);
  const Pointers slots(heap.memory(), frame + layout.frame.slots,
                       std::min(in_use.value_or(room), room));
  for (uint64_t slot = 0; slot < std::min(slots.size(), locals.size()); ++slot)
    link_reference(heap, out, slots[slot], locals[slot]);
  if (slots.size() > locals.size()) {
    // Where the top is not known, the counts later show which slots are stale.
    const LabelId label = heap.label(LabelKind::Fixed, "<value stack>",
                                     Flags<LabelFlag>().set(LabelFlag::Inferred, !in_use));
    for (uint64_t slot = locals.size(); slot < slots.size(); ++slot)
      link_reference(heap, out, slots[slot], label, in_use.has_value());
  }
  out.add_size(layout.frame.slots + in_use.value_or(locals.size()) * kWord);
}

Address code_of(HeapView& heap, Address frame) {
  return untagged(heap.memory().pointer(frame + heap.layout().frame.code));
}

void read_frame_object(HeapView& heap, const Object& object, Readout& out) {
  constexpr uint64_t kContents = 24;
  const Address frame =
      heap.layout().has_heap_frames ? object.address : object.bytes.pointer(kContents);
  if (owner_of_frame(heap, frame) == FrameOwner::FrameObject) {
    read_frame_contents(heap, object, frame, out);
  } else {
    set_scope(heap, out, code_of(heap, frame));
  }
}

void read_generator_of_heap_frame(HeapView& heap, const Object& generator, Readout& out) {
  const Layout& layout = heap.layout();
  const Address frame = generator.bytes.pointer(layout.generator.frame);
  const Address code = generator.bytes.pointer(layout.generator.code);
  const bool is_running = heap.running_frames().contains(frame);
  const bool has_started =
      frame != Address::Null && heap.memory().get<int32_t>(frame + layout.frame.instruction) >= 0;
  out.flags().set(NodeFlag::Suspended, has_started && !is_running).set(NodeFlag::Root, is_running);
  if (frame != Address::Null) read_frame_contents(heap, generator, frame, out);
  link_fixed(heap, out, code, "gi_code");
  set_scope(heap, out, code, generator.bytes.pointer(layout.generator.qualname));
}

void read_generator(HeapView& heap, const Object& generator, Readout& out) {
  const Layout& layout = heap.layout();
  const auto& states = layout.generator_state;
  const auto state = generator.bytes.get<int8_t>(layout.generator.state);
  out.flags()
      .set(NodeFlag::Suspended, states.first_suspended <= state && state <= states.last_suspended)
      .set(NodeFlag::Root, state == states.running);
  const Address frame = generator.body + layout.generator.frame;
  if (state < states.cleared) read_frame_contents(heap, generator, frame, out);
  // The generator, not its frame, keeps the code once it has finished.
  if (layout.generator.code != 0 || state >= states.cleared) {
    const Address code =
        heap.memory().pointer(layout.generator.code != 0 ? generator.body + layout.generator.code
                                                         : frame + layout.frame.code);
    link_reference(heap, out, code, "gi_code");
    set_scope(heap, out, untagged(code));
  }
}

}  // namespace

FrameOwner owner_of_frame(HeapView& heap, Address frame) {
  const Address owner = frame + heap.layout().frame.owner;
  if (!heap.layout().has_heap_frames) return heap.memory().get<FrameOwner>(owner);
  if (heap.memory().word(owner) != 0) return FrameOwner::Generator;
  return heap.running_frames().contains(frame) ? FrameOwner::Thread : FrameOwner::FrameObject;
}

uint32_t line_at(HeapView& heap, Address code, uint32_t offset) {
  // A frame that has not started is at instruction -1, which is far beyond any real one.
  constexpr uint32_t kNotStarted = uint32_t{1} << 30U;
  const Layout& layout = heap.layout();
  const Values& values = heap.values();
  const auto first_line = values.get<uint32_t>(code, layout.code.first_line);
  Instruction instruction{.offset = offset};
  if (instruction.offset >= kNotStarted) return first_line;
  Positions(layout.line_table, values.bytes(values.field(code, layout.code.line_table)), first_line)
      .locate(instruction);
  return instruction.line;
}

uint32_t current_offset(HeapView& heap, Address frame) {
  return last_instruction(heap, frame, code_of(heap, frame));
}

uint32_t offset_of_generator(HeapView& heap, Address generator) {
  const Address field = heap.values().body(generator) + heap.layout().generator.frame;
  return current_offset(heap, heap.layout().has_heap_frames ? heap.memory().pointer(field) : field);
}

uint32_t current_line(HeapView& heap, Address frame) {
  return line_at(heap, code_of(heap, frame), current_offset(heap, frame));
}

void read_frame_contents(HeapView& heap, const Object& holder, Address frame, Readout& out) {
  const auto& layout = heap.layout().frame;
  const View bytes = heap.memory().view(frame, layout.slots);
  const Address code = code_of(heap, frame);
  if (!set_scope(heap, out, code)) return;

  link_slots(heap, out, frame, code);
  link_reference(heap, out, bytes.pointer(layout.code), "f_code");
  if (!heap.layout().has_heap_frames)
    link_reference(heap, out, bytes.pointer(layout.function), "<function>");
  link_fixed(heap, out, bytes.pointer(layout.locals), "f_locals");
  if (!heap.layout().has_heap_frames) {
    link_fixed(heap, out, bytes.pointer(layout.frame_object), "<frame object>");
  } else if (holder.type.is_native() || holder.address != frame) {
    // The holder is a running frame or a generator, and not the frame object itself.
    link_fixed(heap, out, frame, "<frame object>");
  }
}

void add_frame_rules(HeapView& heap) {
  using enum LabelKind;
  const Layout& layout = heap.layout();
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
  const std::vector<TypeRule> frames = {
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
  for (const TypeRule& rule : frames) heap.types().add_rule(rule);
}

}  // namespace unpin::python
