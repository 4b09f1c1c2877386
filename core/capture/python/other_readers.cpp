#include <algorithm>

#include "capture/python/readers.h"

namespace unpin::python {
namespace {

constexpr uint64_t kSmallestBuffer = uint64_t{64} << 10U;

void add_payload(Walker& walker, const Object& object, Address data, uint64_t bytes) {
  if (bytes < kSmallestBuffer) {
    walker.add_size(object.node, bytes);
  } else if (walker.memory().is_mapped(data, bytes)) {
    walker.draft().buffers.push_back({object.node, walker.builder().string("cpu"), bytes, data});
  }
}

void read_bytes(Walker& walker, const Object& bytes) {
  if (walker.draft().has(bytes.node, NodeFlag::Folded)) return;  // its bytearray has the payload
  add_payload(walker, bytes, bytes.body + abi::kBytesData, bytes.bytes.word(abi::kSize));
}

constexpr uint64_t kAllocated = 24, kData = 32;  // of a bytearray

void read_bytearray(Walker& walker, const Object& array) {
  // The allocation, which outlasts a shrinking, less the byte for the terminator.
  add_payload(walker, array, array.bytes.pointer(kData),
              std::max<uint64_t>(array.bytes.word(kAllocated), 1) - 1);
}

// From 3.15 its data is inside a bytes object of its own.
void read_bytearray_around_bytes(Walker& walker, const Object& array) {
  constexpr uint64_t kBytes = 56;
  const EdgeId edge = walker.link(array.bytes.pointer(kBytes), walker.labels().through);
  if (edge == EdgeId::None) return;
  const NodeId bytes = walker.draft().target[edge];
  if (walker.draft().has(bytes, NodeFlag::Root)) return;  // the empty one, which all share
  walker.builder().fold(array.node, edge);
  const bool is_counted = bytes < array.node;
  if (!is_counted)
    add_payload(walker, array, array.bytes.pointer(kData), array.bytes.word(kAllocated));
}

void read_string(Walker& walker, const Object& string) {
  walker.draft().size[string.node] = 0;
  walker.add_size(string.node, walker.values().string_size(string.address));
}

void read_weak_reference(Walker& walker, const Object& reference) {
  constexpr uint64_t kReferent = 16;
  walker.link(reference.bytes.pointer(kReferent), walker.labels().referent);
}

void read_class(Walker& walker, const Object& object) {
  const Type* type = walker.types().at(object.address);
  if (type == nullptr) return;
  if (!walker.draft().has(object.node, NodeFlag::Folded))
    walker.draft().detail[object.node] = raw(type->id);
  walker.link(object.bytes.pointer(abi::kTpMro), "__mro__");
  walker.link(object.bytes.pointer(abi::kTpBases), "__bases__");
  // A builtin keeps an index here, and its subclasses in the interpreter.
  if (!type->has(abi::kStaticBuiltinFlag))
    walker.link(object.bytes.pointer(abi::kTpSubclasses), "<subclasses>");
  if (!type->has(abi::kHeapTypeFlag)) {
    walker.draft().flags[object.node].set(NodeFlag::Root);
    return;
  }
  const auto& heap_type = walker.layout().heap_type;
  walker.link(object.bytes.pointer(abi::kTpBase), "__base__");
  walker.link(object.bytes.pointer(heap_type.name), "__name__");
  walker.link(object.bytes.pointer(heap_type.qualname), "__qualname__");
  walker.link(object.bytes.pointer(heap_type.slots), "<slots>");
  walker.link(object.bytes.pointer(heap_type.module), "<module>");
  walker.add_lead(object.body + heap_type.cached_keys, platform::kWord);
}

// The exporter keeps what it needs for the export behind Py_buffer.internal.
void read_exported_buffer(Walker& walker, const Object& buffer) {
  constexpr uint64_t kInternal = 104;
  walker.add_lead(buffer.body + kInternal, platform::kWord);
}

// What a capsule points at is often not its own, but a DLPack one owns its tensor until it is used.
void read_capsule(Walker& walker, const Object& capsule) {
  constexpr uint64_t kPointer = 16, kName = 24, kContext = 32, kDestructor = 40;
  const bool owns = capsule.bytes.word(kDestructor) != 0 &&
                    !walker.memory().c_string(capsule.bytes.pointer(kName), 8).starts_with("used_");
  for (const uint64_t offset : {kPointer, kContext}) {
    walker.add_lead(capsule.body + offset, platform::kWord,
                    owns ? Lead::Trust::Owns : Lead::Trust::MayBorrow);
  }
}

void link_module_state(Walker& walker, Address first, uint64_t size) {
  constexpr uint64_t kLargestState = 1U << 20U;
  if (size > kLargestState) return;
  const Pointers state(walker.memory(), first, size / platform::kWord);
  const LabelId label =
      walker.builder().label(LabelKind::Fixed, "<module state>", LabelFlag::Inferred);
  for (uint64_t index = 0; index < state.size(); ++index)
    walker.link_if_object(state[index], label);
  walker.claim(first);
  if (state.size() != 0) walker.add_lead(first, size);
}

void read_module(Walker& walker, const Object& module) {
  constexpr uint64_t kDefinition = 24, kState = 32, kStateSize = 56;
  link_module_state(walker, module.bytes.pointer(kState),
                    walker.values().word(module.bytes.pointer(kDefinition), kStateSize));
}

// From 3.15 a module need not have a definition (PEP 793).
void read_module_with_token(Walker& walker, const Object& module) {
  constexpr uint64_t kState = 24, kStateSize = 56;
  link_module_state(walker, module.bytes.pointer(kState), module.bytes.word(kStateSize));
}

}  // namespace

void learn_other_builtins(Walker& walker) {
  using enum LabelKind;
  const Layout& layout = walker.layout();
  // clang-format off
  const std::vector<KnownType> others = {
      {"str", Shape::Text, read_string},
      {"int", Shape::Integer},
      {"bool", Shape::Scalar},
      {"float", Shape::Scalar},
      {"complex", Shape::Scalar},
      {"NoneType", Shape::Scalar},
      {"bytes", Shape::Bytes, read_bytes, {}, 33},
      {"bytearray", Shape::Bytes, read_bytearray, {}, 56},
      {"bytearray", Shape::Bytes, read_bytearray_around_bytes, {}, 64},
      {"memoryview", Shape::Object, {}, {{24, "", Through}}, 144},
      {"managedbuffer", Shape::Object, read_exported_buffer, {{40, "obj"}}, 112},
      {"type", Shape::Class, read_class},
      {"module", Shape::Module, read_module, {{48, "<name>"}}, layout.is_free_threaded ? 64U : 56U},
      {"module", Shape::Module, read_module_with_token, {{40, "<name>"}}, 104},
      {"BaseException", Shape::Exception, {},
       {{24, "args", Attribute}, {32, "__traceback__", Attribute}, {40, "__context__", Attribute},
        {48, "__cause__", Attribute}}, 64},
      {"BaseException", Shape::Exception, {},
       {{24, "args", Attribute}, {32, "<notes>"}, {40, "__traceback__", Attribute},
        {48, "__context__", Attribute}, {56, "__cause__", Attribute}}, 72},
      {"traceback", Shape::Traceback, {}, {{16, "tb_next"}, {24, "tb_frame"}}, 40},
      {"_thread._local", Shape::ThreadLocal, {},
       {{16, "<key>"}, {24, "<args>"}, {32, "<kwargs>"}, {48, "<threads>"}, {56, "<callback>"}}, 64},
      {"_thread._local", Shape::ThreadLocal, {},
       {{16, "<args>"}, {24, "<kwargs>"}, {40, "<threads>"}, {48, "<watchers>"}}, 56},
      {"_thread._localdummy", Shape::Object, {}, {}, 24},
      // It only borrows its thread's attributes from the `local`.
      {"_thread._localdummy", Shape::Object, {}, {}, 32},
      {"PyCapsule", Shape::Object, read_capsule},
  };
  // clang-format on
  for (const KnownType& known : others) walker.types().learn(known);
  const uint64_t weak_size = layout.is_free_threaded ? 72 : layout.minor >= 11 ? 64 : 56;
  for (const std::string_view name :
       {"weakref.ReferenceType", "weakref.ProxyType", "weakref.CallableProxyType", "weakref",
        "weakproxy", "weakcallableproxy"}) {
    walker.types().learn(
        {name, Shape::WeakRef, read_weak_reference, {{24, "__callback__"}}, weak_size});
  }
}

}  // namespace unpin::python
