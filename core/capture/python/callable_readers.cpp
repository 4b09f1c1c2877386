#include "capture/python/frames.h"
#include "capture/python/readers.h"

namespace unpin::python {
namespace {

using platform::kWord;

constexpr uint64_t kQualifiedName = 40, kQualifiedNameOfPython39 = 104;

void read_function(HeapView& heap, const Object& function, Readout& out) {
  const Layout& layout = heap.layout();
  set_scope(heap, out, function.bytes.pointer(layout.function.code),
            function.bytes.pointer(layout.minor == 9 ? kQualifiedNameOfPython39 : kQualifiedName));
}

void read_code(HeapView& heap, const Object& code, Readout& out) {
  const auto& layout = heap.layout().code;
  set_scope(heap, out, code.address);
  // torch.compile keeps its caches in co_extra; the words before it have CPython's own.
  for (uint64_t offset = layout.first_cache; offset <= layout.extra; offset += kWord) {
    if (code.bytes.word(offset) >= platform::kLowestAddress)
      out.add_undecoded(code.body + offset, kWord);
  }
  if (layout.bytecode == 0) out.add_size(2 * code.bytes.word(abi::kSize));
  if (layout.qualname == 0) heap.codes().qualify_nested(code.address);
}

// The layout gives offset 0 for a field that this version does not have, and that is skipped.
std::vector<NamedField> function_fields(const Layout& layout) {
  // clang-format off
  if (layout.minor == 9) {
    return {{24, "__globals__"}, {64, "__name__"}, {kQualifiedNameOfPython39, "__qualname__"},
            {layout.function.code, "__code__"}, {32, "__defaults__"}, {40, "__kwdefaults__"},
            {48, "__closure__"}, {56, "__doc__"}, {88, "__module__"}, {96, "__annotations__"}};
  }
  return {{layout.function.type_params, "__type_params__"}, {16, "__globals__"},
          {24, "__builtins__"}, {32, "__name__"}, {kQualifiedName, "__qualname__"},
          {layout.function.code, "__code__"}, {56, "__defaults__"}, {64, "__kwdefaults__"},
          {72, "__closure__"}, {80, "__doc__"}, {104, "__module__"}, {112, "__annotations__"},
          {layout.function.annotate, "__annotate__"}};
  // clang-format on
}

}  // namespace

bool set_scope(HeapView& heap, Readout& out, Address code, Address qualified_name) {
  const Type* type = heap.type_of_object(code);
  if (type == nullptr || type->shape != Shape::Code) return false;
  out.add_object(code);
  out.set_detail(raw(heap.codes().at(code).scope));
  if (heap.layout().code.qualname == 0) heap.codes().qualify(code, qualified_name);
  return true;
}

void add_callable_rules(HeapView& heap) {
  using enum LabelKind;
  const auto& code = heap.layout().code;
  // clang-format off
  const std::vector<TypeRule> callables = {
      {"function", Shape::Function, read_function, function_fields(heap.layout())},
      {"code", Shape::Code, read_code,
       {{code.constants, "co_consts"}, {code.names, "co_names"}, {code.handlers, "co_exceptiontable"},
        {code.local_names, "co_varnames"}, {code.local_kinds, "<local kinds>"},
        {code.cell_names, "co_cellvars"}, {code.free_names, "co_freevars"},
        {code.file, "co_filename"}, {code.name, "co_name"}, {code.qualname, "co_qualname"},
        {code.line_table, "co_linetable"}, {code.bytecode, "co_code"}}},
      {"cell", Shape::Cell, {}, {{16, "", Through}}, 24},
      {"method", Shape::Method, {}, {{16, "__func__"}, {24, "__self__"}}, 48},
      {"builtin_function_or_method", Shape::Method, {}, {{24, "__self__"}, {32, "__module__"}}, 56},
      {"functools.partial", Shape::Partial, {}, {{16, "func"}, {24, "args"}, {32, "keywords"}}, 64},
      // It only borrows its placeholder.
      {"functools.partial", Shape::Partial, {}, {{16, "func"}, {24, "args"}, {32, "keywords"}}, 80},
  };
  // clang-format on
  for (const TypeRule& rule : callables) heap.types().add_rule(rule);
  add_frame_rules(heap);
}

}  // namespace unpin::python
