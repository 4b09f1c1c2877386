#include "analysis/retention/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace unpin {
namespace {

uint64_t count_entries(const Snapshot& snapshot, NodeId node) {
  uint64_t count = 0;
  for (const EdgeId edge : snapshot.edges(node)) {
    const LabelKind kind = snapshot.label(edge).kind;
    count += uint64_t{is_entry(kind) && kind != LabelKind::Key};
  }
  return count;
}

/// What a method or a cache calls.
std::string_view callee_name(const Snapshot& snapshot, NodeId node, std::string_view edge) {
  NodeId callee = snapshot.follow(node, edge);
  if (callee != NodeId::None && snapshot.shape(callee) == Shape::Method)
    callee = snapshot.follow(callee, "__func__");
  return callee == NodeId::None ? std::string_view() : scope_name(snapshot, snapshot.scope(callee));
}

/// Keeps one enclosing function of a deeply nested one.
std::string_view innermost_two(std::string_view name) {
  const size_t last = name.rfind(".<locals>");
  return last == std::string_view::npos
             ? name
             : name.substr(last - without_locals(name.substr(0, last)).size());
}

std::string phrase(std::string_view kind, std::string_view name) {
  return name.empty() ? std::string(kind) : fmt::format("{} {}", kind, name);
}

}  // namespace

std::string_view without_locals(std::string_view qualified_name) {
  constexpr std::string_view kLocals = "<locals>.";
  const size_t start = qualified_name.rfind(kLocals);
  return start == std::string_view::npos ? qualified_name
                                         : qualified_name.substr(start + kLocals.size());
}

std::string_view class_name(const Snapshot& snapshot, NodeId node) {
  return without_locals(snapshot.strings[snapshot.type(node).name]);
}

std::string qualified_name(const Snapshot& snapshot, ClassId type) {
  return fmt::format("{}.{}", snapshot.strings[snapshot.classes[type].module],
                     snapshot.strings[snapshot.classes[type].name]);
}

std::string_view scope_name(const Snapshot& snapshot, ScopeId scope) {
  return scope == ScopeId::None ? std::string_view()
                                : snapshot.strings[snapshot.scopes[scope].name];
}

std::string describe_elements(const Snapshot& snapshot, const Tensor& tensor) {
  if (tensor.rank == kNone) return fmt::format("{}[?]", snapshot.strings[tensor.dtype]);
  return fmt::format("{}[{}]", snapshot.strings[tensor.dtype],
                     fmt::join(snapshot.shape_of(tensor), ", "));
}

std::string describe_node(const Snapshot& snapshot, NodeId node) {
  const std::string_view type = class_name(snapshot, node);
  const std::string_view scope = innermost_two(scope_name(snapshot, snapshot.scope(node)));
  switch (snapshot.shape(node)) {
    case Shape::List:
    case Shape::Tuple:
    case Shape::Dict:
    case Shape::Set: {
      const uint64_t count = count_entries(snapshot, node);
      const bool has_length = count != 0 && type != kExitHandlers;
      return has_length ? fmt::format("{}[{}]", type, format_count(count)) : std::string(type);
    }
    case Shape::Module: return phrase("module", scope);
    case Shape::Function:
    case Shape::Code: return phrase(type, scope);
    case Shape::Frame: return fmt::format("{} of {}", type, scope);
    case Shape::Generator:
      return phrase(
          snapshot.has(node, NodeFlag::Suspended) ? phrase("suspended", type) : std::string(type),
          scope);
    case Shape::Method: return phrase("bound method", callee_name(snapshot, node, "__func__"));
    case Shape::Partial: return phrase(type, innermost_two(callee_name(snapshot, node, "func")));
    case Shape::Cache: return phrase("lru_cache", callee_name(snapshot, node, "<function>"));
    case Shape::ThreadLocal: return type == "_local" ? "threading.local" : std::string(type);
    case Shape::Graph:
    case Shape::Thread: return phrase(type, snapshot.text(node));
    case Shape::Class: {
      const ClassId defined = snapshot.defined_class(node);
      return phrase("class", defined == ClassId::None
                                 ? ""
                                 : snapshot.strings[snapshot.classes[defined].name]);
    }
    default: {
      const Tensor* tensor = snapshot.tensor(node);
      return phrase(type, tensor == nullptr ? "" : describe_elements(snapshot, *tensor));
    }
  }
}

std::string describe_key(const Snapshot& snapshot, NodeId key) {
  if (key == NodeId::None) return "<key>";
  if (snapshot.detail[key] != kNone && !snapshot.has(key, NodeFlag::Folded)) {
    if (snapshot.shape(key) == Shape::Text) return fmt::format("'{}'", snapshot.text(key));
    if (snapshot.shape(key) == Shape::Integer) return std::to_string(snapshot.detail[key]);
  }
  return fmt::format("<{}>", class_name(snapshot, key));
}

std::string describe_edge(const Snapshot& snapshot, EdgeId edge) {
  const Label& label = snapshot.label(edge);
  const std::string_view name = snapshot.strings[label.name];
  switch (label.kind) {
    case LabelKind::Attribute:
    case LabelKind::Global:
    case LabelKind::Fixed: return fmt::format(".{}", name);
    case LabelKind::Local: return phrase("local", name);
    case LabelKind::Capture: return phrase("captures", name);
    case LabelKind::Default: return phrase("default", name);
    case LabelKind::ContextValue: return fmt::format("ContextVar('{}')", name);
    case LabelKind::Item:
      return fmt::format("[{}]", raw(edge) - raw(*snapshot.edges(snapshot.holder(edge)).begin()));
    case LabelKind::Element: return "[<element>]";
    case LabelKind::Key: return "[<key>]";
    case LabelKind::Value:
      if (!name.empty()) return fmt::format("['{}']", name);
      return fmt::format("[{}]", describe_key(snapshot, snapshot.key_of(edge)));
    case LabelKind::Native: return name.empty() ? "holds" : std::string(name);
    case LabelKind::Through: break;
  }
  return "contains";
}

std::optional<Location> definition_of(const Snapshot& snapshot, NodeId node) {
  if (snapshot.shape(node) == Shape::Cache) node = snapshot.follow(node, "<function>");
  const ScopeId id = node == NodeId::None ? ScopeId::None : snapshot.scope(node);
  if (id == ScopeId::None || snapshot.scopes[id].is_module != 0) return std::nullopt;
  return Location{std::string(snapshot.strings[snapshot.scopes[id].file]),
                  snapshot.scopes[id].line};
}

std::optional<Location> line_on(const Snapshot& snapshot, StackId stack) {
  std::optional<Location> found;
  for (; stack != StackId::None; stack = snapshot.stacks[stack].caller) {
    const StackFrame& frame = snapshot.stacks[stack];
    if (frame.scope == ScopeId::None || frame.line == 0) continue;
    const Scope& scope = snapshot.scopes[frame.scope];
    if (!found || scope.origin == Origin::User)
      found = {std::string(snapshot.strings[scope.file]), frame.line};
    if (scope.origin == Origin::User) break;
  }
  return found;
}

std::optional<Location> allocation_site(const Snapshot& snapshot, NodeId node) {
  const Buffer* buffer = buffer_behind(snapshot, node);
  return buffer == nullptr ? std::nullopt : line_on(snapshot, snapshot.allocated_on(buffer->node));
}

const Buffer* buffer_behind(const Snapshot& snapshot, NodeId node) {
  const Tensor* tensor = snapshot.tensor(node);
  return snapshot.buffer(tensor == nullptr ? node : tensor->storage);
}

bool is_self_named(const Snapshot& snapshot, NodeId node) {
  const Shape shape = snapshot.shape(node);
  if (shape == Shape::Exception) return false;
  if (shape == Shape::Tensor || shape == Shape::Backward) return true;
  return snapshot.scope(node) != ScopeId::None || snapshot.defined_class(node) != ClassId::None ||
         snapshot.type(node).origin != Origin::Standard;
}

bool is_grad_fn(const Snapshot& snapshot, EdgeId edge) {
  return snapshot.shape(snapshot.target[edge]) == Shape::Backward &&
         snapshot.label(edge).kind == LabelKind::Fixed &&
         snapshot.strings[snapshot.label(edge).name] == "grad_fn";
}

bool is_within_tensor(const Snapshot& snapshot, NodeId holder, EdgeId edge) {
  const Label& label = snapshot.label(edge);
  // A buffer that borrows its memory keeps the lender somewhere behind its deleter.
  if (label.kind == LabelKind::Native)
    return snapshot.shape(holder) == Shape::Storage || snapshot.shape(holder) == Shape::Native;
  return label.kind == LabelKind::Fixed &&
         (label.flags.has(LabelFlag::Part) ||
          (snapshot.tensor(holder) != nullptr &&
           buffer_behind(snapshot, holder) == buffer_behind(snapshot, snapshot.target[edge])));
}

std::string_view package_of(const Snapshot& snapshot, ClassId type) {
  const std::string_view module = snapshot.strings[snapshot.classes[type].module];
  return module.substr(0, module.find('.'));
}

std::string_view package_of_file(std::string_view file) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = file.rfind(folder);
    if (at == std::string_view::npos) continue;
    file.remove_prefix(at + folder.size());
    return file.substr(0, file.find_first_of("/."));
  }
  return {};
}

bool is_subclass(const Snapshot& snapshot, ClassId type, std::string_view package,
                 std::string_view name) {
  const auto is_it = [&](ClassId id) {
    return snapshot.strings[snapshot.classes[id].name] == name &&
           package_of(snapshot, id) == package;
  };
  return type != ClassId::None &&
         (is_it(type) || std::ranges::any_of(snapshot.ancestors_of(type), is_it));
}

Origin origin_of(const Snapshot& snapshot, NodeId node) {
  if (const ScopeId scope = snapshot.scope(node); scope != ScopeId::None)
    return snapshot.scopes[scope].origin;
  const ClassId defined = snapshot.defined_class(node);
  return snapshot.classes[defined != ClassId::None ? defined : snapshot.class_of[node]].origin;
}

}  // namespace unpin
