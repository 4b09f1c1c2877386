#include "capture/python/interner.h"

#include "snapshot/builder.h"

namespace unpin::python {

StringId Interner::string(std::string_view text) { return builder_.string(text); }

LabelId Interner::label(const Label& label) { return builder_.label(label); }

LabelId Interner::label(LabelKind kind, std::string_view name, Flags<LabelFlag> flags) {
  return builder_.label(kind, name, flags);
}

ClassId Interner::add_class(const Class& description) {
  return builder_.draft().classes.add(description);
}

void Interner::set_ancestors(ClassId id, std::span<const ClassId> ancestors) {
  Snapshot& draft = builder_.draft();
  draft.classes[id].first_ancestor = static_cast<uint32_t>(draft.ancestors.size());
  draft.classes[id].ancestor_count = static_cast<uint32_t>(ancestors.size());
  draft.ancestors.insert(draft.ancestors.end(), ancestors.begin(), ancestors.end());
}

std::string_view Interner::name_of(ClassId id) const {
  const Snapshot& draft = builder_.draft();
  return draft.strings[draft.classes[id].name];
}

ScopeId Interner::add_scope(const Scope& scope) { return builder_.draft().scopes.add(scope); }

void Interner::rename_scope(ScopeId id, StringId name) { builder_.draft().scopes[id].name = name; }

}  // namespace unpin::python
