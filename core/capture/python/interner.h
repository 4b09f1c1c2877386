#pragma once

#include <span>
#include <string_view>

#include "snapshot/model.h"

namespace unpin {
class SnapshotBuilder;
}

namespace unpin::python {

/// The part of the snapshot that readers may add to: its tables of strings, labels, classes and
/// scopes. It gives no way to the nodes and edges.
class Interner {
 public:
  explicit Interner(SnapshotBuilder& builder) : builder_(builder) {}

  StringId string(std::string_view text);
  LabelId label(const Label& label);
  LabelId label(LabelKind kind, std::string_view name = {}, Flags<LabelFlag> flags = {});

  ClassId add_class(const Class& description);
  void set_ancestors(ClassId id, std::span<const ClassId> ancestors);
  /// The view is valid until the next string is interned.
  std::string_view name_of(ClassId id) const;

  ScopeId add_scope(const Scope& scope);
  void rename_scope(ScopeId id, StringId name);

 private:
  SnapshotBuilder& builder_;
};

}  // namespace unpin::python
