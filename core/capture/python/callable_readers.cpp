#include "capture/python/frames.h"
#include "capture/python/readers.h"

namespace unpin::python {
namespace {

using platform::kWord;

constexpr uint64_t kQualifiedName = 40, kQualifiedNameOfPython39 = 104;

void read_function(Walker& walker, const Object& function) {
  const Layout& layout = walker.layout();
  set_scope(walker, function.node, function.bytes.pointer(layout.function.code),
            function.bytes.pointer(layout.minor == 9 ? kQualifiedNameOfPython39 : kQualifiedName));
}

void read_code(Walker& walker, const Object& code) {
  const auto& layout = walker.layout().code;
  set_scope(walker, code.node, code.address);
  // torch.compile keeps its caches in co_extra; the words before it have CPython's own.
  for (uint64_t offset = layout.first_cache; offset <= layout.extra; offset += kWord) {
    if (code.bytes.word(offset) >= platform::kLowestAddress)
      walker.add_lead(code.body + offset, kWord);
  }
  if (layout.bytecode == 0) walker.add_size(code.node, 2 * code.bytes.word(abi::kSize));
  if (layout.qualname == 0) walker.codes().qualify_nested(code.address);
}

// Fields at offset 0, which this version does not have, are not planned.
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

void set_scope(Walker& walker, NodeId node, Address code, Address qualified_name) {
  const NodeId code_node = walker.node_at(code);
  if (code_node == NodeId::None || walker.draft().shape(code_node) != Shape::Code) return;
  if (!walker.draft().has(node, NodeFlag::Folded))
    walker.draft().detail[node] = raw(walker.codes().at(code).scope);
  if (walker.layout().code.qualname == 0) walker.codes().qualify(code, qualified_name);
}

void learn_callables(Walker& walker) {
  using enum LabelKind;
  const auto& code = walker.layout().code;
  // clang-format off
  const std::vector<KnownType> callables = {
      {"function", Shape::Function, read_function, function_fields(walker.layout())},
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
  for (const KnownType& known : callables) walker.types().learn(known);
  learn_frames(walker);
}

}  // namespace unpin::python
