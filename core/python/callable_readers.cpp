#include <algorithm>

#include "python/readers.h"

namespace unpin::python {
namespace {

void set_scope(Walker& walker, NodeId node, Address code) {
  const NodeId code_node = walker.node_at(code);
  if (code_node != NodeId::None && walker.draft().shape(code_node) == Shape::Code &&
      !walker.draft().has(node, NodeFlag::Folded)) {
    walker.draft().detail[node] = raw(walker.codes().at(code).scope);
  }
}

void read_function(Walker& walker, const Object& function) {
  set_scope(walker, function.node, function.bytes.pointer(abi::kFunctionCode));
  if (const uint64_t offset = walker.layout().function_type_params; offset != 0) {
    walker.link(function.bytes.pointer(offset), "__type_params__");
  }
}

void read_code(Walker& walker, const Object& code) {
  set_scope(walker, code.node, code.address);
  // torch.compile keeps its caches in co_extra; the words before it have CPython's own.
  constexpr uint64_t kFirstCache = abi::kCodeLineTable + 2 * platform::kWord;
  const uint64_t extra = walker.layout().code.extra;
  for (uint64_t offset = kFirstCache; offset <= extra; offset += platform::kWord) {
    if (code.bytes.word(offset) >= platform::kPageSize)
      walker.add_lead(code.address + offset, platform::kWord);
  }
  walker.add_size(code.node, 2 * code.bytes.word(abi::kSize));
}

void read_frame_object(Walker& walker, const Object& frame) {
  constexpr uint64_t kContents = 24;
  const Address contents = frame.bytes.pointer(kContents);
  if (walker.memory().get<FrameOwner>(contents + walker.layout().frame.owner) ==
      FrameOwner::FrameObject) {
    read_frame_contents(walker, frame.node, contents);
  } else {
    set_scope(walker, frame.node, walker.memory().pointer(contents + walker.layout().frame.code));
  }
}

void read_generator(Walker& walker, const Object& generator) {
  constexpr int8_t kSuspended = -1, kRunning = 0, kCleared = 4;
  const auto& layout = walker.layout().generator;
  const auto state = generator.bytes.get<int8_t>(layout.state);
  walker.draft()
      .flags[generator.node]
      .set(NodeFlag::Suspended, state == kSuspended)
      .set(NodeFlag::Root, state == kRunning);
  const Address frame = generator.address + layout.frame;
  if (state < kCleared) read_frame_contents(walker, generator.node, frame);
  // The generator, not its frame, keeps the code once it has finished.
  if (layout.code != 0 || state >= kCleared) {
    const Address code = walker.memory().pointer(
        layout.code != 0 ? generator.address + layout.code : frame + walker.layout().frame.code);
    walker.link(code, "gi_code");
    set_scope(walker, generator.node, code);
  }
}

}  // namespace

void read_frame_contents(Walker& walker, NodeId holder, Address frame) {
  const Layout& layout = walker.layout();
  Memory& memory = walker.memory();
  const View bytes = memory.view(frame, abi::kFrameLocalsPlus);
  const Address code = bytes.pointer(layout.frame.code);
  set_scope(walker, holder, code);
  if (walker.draft().scope(holder) == ScopeId::None) return;

  uint32_t suspended_at = kNone;
  if (walker.draft().has(holder, NodeFlag::Suspended)) {
    suspended_at = static_cast<uint32_t>(
        (bytes.word(abi::kFrameInstruction) - raw(code + layout.code.instructions)) / 2);
  }
  const std::vector<LabelId>& locals = walker.codes().local_labels(code, suspended_at);
  const auto top = bytes.get<int32_t>(abi::kFrameStackTop);
  const Pointers slots(memory, frame + abi::kFrameLocalsPlus, top < 0 ? locals.size() : top);
  for (uint64_t slot = 0; slot < slots.size(); ++slot) {
    if (slot < locals.size()) {
      walker.link(slots[slot], locals[slot]);
    } else {
      walker.link(slots[slot], "<value stack>");
    }
  }
  // A running frame keeps its stack pointer in a register; the counts later show which slots are
  // stale.
  if (top < 0) {
    const LabelId label =
        walker.builder().label(LabelKind::Fixed, "<value stack>", LabelFlag::Inferred);
    const Pointers stack(memory, frame + abi::kFrameLocalsPlus + locals.size() * platform::kWord,
                         memory.get<uint32_t>(code + layout.code.stack_size));
    for (uint64_t slot = 0; slot < stack.size(); ++slot) walker.link_if_object(stack[slot], label);
  }
  walker.add_size(holder, bytes.size() + slots.size() * platform::kWord);
  walker.link(code, "f_code");
  walker.link(bytes.pointer(layout.frame.function), "<function>");
  walker.link(bytes.pointer(layout.frame.locals), "f_locals");
  walker.link(bytes.pointer(layout.frame.frame_object), "<frame object>");
}

void learn_callables(Walker& walker) {
  using enum LabelKind;
  const auto& generator = walker.layout().generator;
  const std::vector<NamedField> generator_fields = {{generator.name, "__name__"},
                                                    {generator.qualname, "__qualname__"},
                                                    {generator.handled, "<handled exception>"}};
  // A plain generator has this field too, but leaves it uninitialised.
  std::vector<NamedField> coroutine_fields = generator_fields;
  coroutine_fields.push_back({generator.finalizer, "<origin or finalizer>"});
  // clang-format off
  const std::vector<KnownType> callables = {
      {"function", Shape::Function, read_function,
       {{16, "__globals__"}, {24, "__builtins__"}, {32, "__name__"}, {40, "__qualname__"},
        {abi::kFunctionCode, "__code__"}, {56, "__defaults__"}, {64, "__kwdefaults__"},
        {72, "__closure__"}, {80, "__doc__"}, {104, "__module__"}, {112, "__annotations__"}}},
      {"code", Shape::Code, read_code,
       {{abi::kCodeConsts, "co_consts"}, {abi::kCodeNames, "co_names"},
        {abi::kCodeExceptionTable, "co_exceptiontable"}, {abi::kCodeLocalNames, "co_varnames"},
        {abi::kCodeLocalKinds, "<local kinds>"}, {abi::kCodeFile, "co_filename"},
        {abi::kCodeName, "co_name"}, {abi::kCodeQualname, "co_qualname"},
        {abi::kCodeLineTable, "co_linetable"}}},
      {"cell", Shape::Cell, {}, {{16, "", Through}}, 24},
      {"method", Shape::Method, {}, {{16, "__func__"}, {24, "__self__"}}, 48},
      {"builtin_function_or_method", Shape::Method, {}, {{24, "__self__"}, {32, "__module__"}}, 56},
      {"functools.partial", Shape::Partial, {}, {{16, "func"}, {24, "args"}, {32, "keywords"}}, 64},
      {"frame", Shape::Frame, read_frame_object, {{16, "f_back"}, {32, "f_trace", Attribute}}, 120},
      {"generator", Shape::Generator, read_generator, generator_fields},
      {"coroutine", Shape::Generator, read_generator, coroutine_fields},
      {"async_generator", Shape::Generator, read_generator, coroutine_fields},
  };
  // clang-format on
  for (const KnownType& known : callables) walker.types().learn(known);
}

}  // namespace unpin::python
