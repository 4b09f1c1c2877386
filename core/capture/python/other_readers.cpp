#include <algorithm>

#include "capture/python/readers.h"

namespace unpin::python {
namespace {

void read_bytes(HeapView&, const Object& bytes, Readout& out) {
  out.set_payload(bytes.body + abi::kBytesData, bytes.bytes.word(abi::kSize));
}

constexpr uint64_t kAllocated = 24, kData = 32;  // of a bytearray

void read_bytearray(HeapView&, const Object& array, Readout& out) {
  out.claim(array.bytes.pointer(kData));
  // The allocation, which outlasts a shrinking, less the byte for the terminator.
  out.set_payload(array.bytes.pointer(kData),
                  std::max<uint64_t>(array.bytes.word(kAllocated), 1) - 1);
}

// From 3.15 its data is inside a bytes object of its own.
void read_bytearray_around_bytes(HeapView& heap, const Object& array, Readout& out) {
  constexpr uint64_t kBytes = 56;
  const Address bytes = array.bytes.pointer(kBytes);
  // All empty bytearrays share one immortal bytes object, which is a part of none of them.
  if (!heap.is_object(bytes) || heap.counts().owners(bytes) == Counts::kImmortal) {
    out.link(bytes, heap.labels().through);
    return;
  }
  out.link(bytes, heap.labels().through, NodeFlag::Folded);
  out.set_payload(array.bytes.pointer(kData), array.bytes.word(kAllocated), bytes);
}

void read_string(HeapView& heap, const Object& string, Readout& out) {
  out.set_size(heap.values().string_size(string.address));
}

void read_weak_reference(HeapView& heap, const Object& reference, Readout& out) {
  constexpr uint64_t kReferent = 16;
  out.link(reference.bytes.pointer(kReferent), heap.labels().referent);
}

void read_class(HeapView& heap, const Object& object, Readout& out) {
  const Type* type = heap.types().at(object.address);
  if (type == nullptr) return;
  out.set_detail(raw(type->id));
  link_fixed(heap, out, object.bytes.pointer(abi::kTpMro), "__mro__");
  link_fixed(heap, out, object.bytes.pointer(abi::kTpBases), "__bases__");
  // A builtin keeps an index here, and its subclasses in the interpreter.
  if (!type->has(abi::kStaticBuiltinFlag))
    link_fixed(heap, out, object.bytes.pointer(abi::kTpSubclasses), "<subclasses>");
  if (!type->has(abi::kHeapTypeFlag)) {
    out.flags().set(NodeFlag::Root);
    return;
  }
  const auto& heap_type = heap.layout().heap_type;
  link_fixed(heap, out, object.bytes.pointer(abi::kTpBase), "__base__");
  link_fixed(heap, out, object.bytes.pointer(heap_type.name), "__name__");
  link_fixed(heap, out, object.bytes.pointer(heap_type.qualname), "__qualname__");
  link_fixed(heap, out, object.bytes.pointer(heap_type.slots), "<slots>");
  link_fixed(heap, out, object.bytes.pointer(heap_type.module), "<module>");
  out.add_undecoded(object.body + heap_type.cached_keys, platform::kWord);
}

// The exporter keeps what it needs for the export behind Py_buffer.internal.
void read_exported_buffer(HeapView&, const Object& buffer, Readout& out) {
  constexpr uint64_t kInternal = 104;
  out.add_undecoded(buffer.body + kInternal, platform::kWord);
}

// What a capsule points at is often not its own, but a DLPack one owns its tensor until it is used.
void read_capsule(HeapView& heap, const Object& capsule, Readout& out) {
  constexpr uint64_t kPointer = 16, kName = 24, kContext = 32, kDestructor = 40;
  const bool owns = capsule.bytes.word(kDestructor) != 0 &&
                    !heap.memory().c_string(capsule.bytes.pointer(kName), 8).starts_with("used_");
  for (const uint64_t offset : {kPointer, kContext}) {
    out.add_undecoded(capsule.body + offset, platform::kWord,
                      owns ? PointerKind::Owning : PointerKind::MaybeBorrowed);
  }
}

// A file's buffer is not cleared when it is allocated, so it is full of stale pointers.
void read_buffered_file(HeapView&, const Object& file, Readout& out) {
  constexpr uint64_t kBuffer = 56;
  out.claim(file.bytes.pointer(kBuffer));
}

void link_module_state(HeapView& heap, Readout& out, Address first, uint64_t size) {
  constexpr uint64_t kLargestState = 1U << 20U;
  if (size > kLargestState) return;
  const Pointers state(heap.memory(), first, size / platform::kWord);
  const LabelId label = heap.label(LabelKind::Fixed, "<module state>", LabelFlag::Inferred);
  for (uint64_t index = 0; index < state.size(); ++index) out.link_if_object(state[index], label);
  out.claim(first);
  if (state.size() != 0) out.add_undecoded(first, size);
}

void read_module(HeapView& heap, const Object& module, Readout& out) {
  constexpr uint64_t kDefinition = 24, kState = 32, kStateSize = 56;
  link_module_state(heap, out, module.bytes.pointer(kState),
                    heap.values().word(module.bytes.pointer(kDefinition), kStateSize));
}

// From 3.15 a module need not have a definition (PEP 793).
void read_module_with_token(HeapView& heap, const Object& module, Readout& out) {
  constexpr uint64_t kState = 24, kStateSize = 56;
  link_module_state(heap, out, module.bytes.pointer(kState), module.bytes.word(kStateSize));
}

}  // namespace

void add_other_builtin_rules(HeapView& heap) {
  using enum LabelKind;
  const Layout& layout = heap.layout();
  // clang-format off
  const std::vector<TypeRule> others = {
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
  for (const TypeRule& rule : others) heap.types().add_rule(rule);
  for (const std::string_view name :
       {"_io.BufferedReader", "_io.BufferedWriter", "_io.BufferedRandom"})
    heap.types().add_rule({.name = name, .read = read_buffered_file, .is_complete = false});
  const uint64_t weak_size = layout.is_free_threaded ? 72 : layout.minor >= 11 ? 64 : 56;
  for (const std::string_view name :
       {"weakref.ReferenceType", "weakref.ProxyType", "weakref.CallableProxyType", "weakref",
        "weakproxy", "weakcallableproxy"}) {
    heap.types().add_rule(
        {name, Shape::WeakRef, read_weak_reference, {{24, "__callback__"}}, weak_size});
  }
}

}  // namespace unpin::python
