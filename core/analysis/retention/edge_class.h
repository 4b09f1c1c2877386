#pragma once

#include <string>
#include <vector>

#include "analysis/retention/region.h"

namespace unpin {

/// The edges that one change to the source would cut: every `Link.previous`, every capture of one
/// variable by one function, every entry of one container.
struct EdgeClass {
  std::string label;
  std::string identity;  // the label with modules and enclosing functions; the same in every run
  LabelKind kind = LabelKind::Fixed;  // Item for all entries; Key for a mapping's keys alone
  StringId name{};
  std::vector<std::string> traced;  // the functions whose traces or compiled code the edges keep

  // What declares the name: a class, a function or module, or the edge that holds its holder.
  ClassId type = ClassId::None;
  ScopeId scope = ScopeId::None;
  EdgeClassId parent = EdgeClassId::None;

  EdgeClassId sibling = EdgeClassId::None;  // a mapping's keys and its entries name each other
  Shape holder_shape = Shape::Object;
  Origin origin = Origin::Standard;
  uint8_t depth = 0;  // how many parents it has
  bool cuttable = false;
  bool nameless = false;  // under a container that only native code holds
  bool part = false;      // a model's or an optimizer's own make-up
  bool bounded = false;
  bool native = false;  // entries that a search found in the native memory of the holder

  bool is_entries() const { return kind == LabelKind::Item || kind == LabelKind::Key; }
};

}  // namespace unpin
