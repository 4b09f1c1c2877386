#include "capture/python/origins.h"
#include "base/text.h"

#include <fmt/format.h>

#include <map>

namespace unpin::python {
namespace {

Origin origin_of_file(std::string_view file, std::string_view standard_folder) {
  const auto contains = [&](std::string_view part) {
    return file.find(part) != std::string_view::npos;
  };
  // Cython names a source by its place in the package.
  if ((file.ends_with(".pyx") && !file.starts_with('/')) || contains("/site-packages/") ||
      contains("/dist-packages/"))
    return Origin::Library;
  // unpin's agent arrives as sitecustomize.
  return file.starts_with("<frozen ") || file_name(file) == "sitecustomize.py" ||
                 contains(standard_folder)
             ? Origin::Standard
             : Origin::User;
}

std::string_view package_of(std::string_view module) { return module.substr(0, module.find('.')); }

void add_module_scopes(Walker& walker) {
  Snapshot& draft = walker.draft();
  for (const NodeId node : draft.nodes()) {
    if (draft.shape(node) != Shape::Module || draft.has(node, NodeFlag::Folded)) continue;
    const Address globals = walker.values().globals(draft.address[node]);
    const auto global = [&](std::string_view name) {
      return walker.builder().string(walker.values().string(walker.values().lookup(globals, name)));
    };
    draft.detail[node] = raw(
        draft.scopes.add({.name = global("__name__"), .file = global("__file__"), .is_module = 1}));
  }
}

/// The scopes of native frames get their origins as they are made.
std::vector<bool> mark_native_scopes(const Snapshot& draft) {
  std::vector<bool> is_native(draft.scopes.size());
  for (const StackFrame& frame : draft.stacks.values()) {
    if (frame.instruction != Address::Null && frame.scope != ScopeId::None)
      is_native[raw(frame.scope)] = true;
  }
  return is_native;
}

}  // namespace

void assign_origins(Walker& walker) {
  add_module_scopes(walker);
  Snapshot& draft = walker.draft();
  const std::string standard_folder = fmt::format("/python3.{}{}/", walker.layout().minor,
                                                  walker.layout().is_free_threaded ? "t" : "");
  std::map<std::string_view, Origin> packages{{"__main__", Origin::User}};
  // "<string>" is the program itself under `python -c`, and otherwise generated code.
  const NodeId main = find_module(draft, "__main__");
  const bool main_has_file =
      main != NodeId::None && draft.scopes[draft.scope(main)].file != StringId::Empty;
  const std::vector<bool> is_native = mark_native_scopes(draft);
  absl::flat_hash_map<StringId, Origin> by_file;
  for (const ScopeId id : draft.scopes.ids()) {
    if (is_native[raw(id)]) continue;
    Scope& scope = draft.scopes[id];
    const std::string_view file = draft.strings[scope.file];
    const auto [origin, is_new] = by_file.try_emplace(scope.file, Origin::Standard);
    if (is_new && (!main_has_file || file != "<string>"))
      origin->second = origin_of_file(file, standard_folder);
    scope.origin = origin->second;
    if (scope.is_module != 0 && scope.file != StringId::Empty) {
      packages.emplace(package_of(draft.strings[scope.name]), scope.origin);
    }
  }
  // A module with no file is part of its package, or else built into the interpreter.
  for (Scope& scope : draft.scopes.values()) {
    if (scope.is_module == 0 || scope.file != StringId::Empty) continue;
    scope.origin =
        packages.emplace(package_of(draft.strings[scope.name]), Origin::Standard).first->second;
  }
  for (const ClassId id : draft.classes.ids()) {
    const Type& type = walker.types()[id];
    const auto package = packages.find(package_of(draft.strings[draft.classes[id].module]));
    if (package != packages.end()) {
      draft.classes[id].origin = package->second;
    } else if (type.has(abi::kHeapTypeFlag) && !type.has(abi::kImmutableFlag)) {
      draft.classes[id].origin = Origin::User;  // from exec, or a module loaded by path
    }
  }
}

NodeId find_module(const Snapshot& snapshot, std::string_view name) {
  for (const NodeId node : snapshot.nodes()) {
    if (!snapshot.has(node, NodeFlag::Root) || snapshot.shape(node) != Shape::Module) continue;
    const ScopeId scope = snapshot.scope(node);
    if (scope != ScopeId::None && snapshot.strings[snapshot.scopes[scope].name] == name)
      return node;
  }
  return NodeId::None;
}

}  // namespace unpin::python
