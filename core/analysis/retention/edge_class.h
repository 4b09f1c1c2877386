#pragma once

#include <string>
#include <vector>

#include "analysis/retention/region.h"

namespace unpin {

/// The three ways in which a reference is spelt.
struct Spelling {
  std::string label;     // "visit captures batch"
  std::string noun;      // inside a sentence: "visit's captured batch"
  std::string identity;  // with modules and enclosing functions; the same in every run
};

/// The named reference that a label starts with: `Logger.history` for `Logger.history[*][*]`.
struct Variable {
  LabelKind kind = LabelKind::Fixed;
  StringId name{};
  ClassId holder = ClassId::None;  // for a class attribute, that class
  ScopeId scope = ScopeId::None;   // of the module, function or frame that has it
};

/// What sort of second class of its links a class is.
enum class Finer : uint8_t {
  No,
  CacheOfFunction,  // the entries that a decorator keeps for one function
  Children,         // the modules, parameters and buffers of one torch module, as its entries
  Wrapped,          // what is in one container or wrapper, by the name of what holds that
  GradFn,           // a tensor's graph, where that leads back to the tensor
  Field,            // a named C field of a library's type, on a cycle
};

/// The edges that one change to the source would cut: every `Link.previous`, every capture of one
/// variable by one function, every entry of one container.
struct EdgeClass {
  std::string label;  // these three as in Spelling
  std::string noun;
  std::string identity;
  Spelling container;        // of entries: the same without the last subscript
  std::string former_label;  // with offsets for C fields, as earlier releases had; often empty
  Variable top;
  StringId container_name{};  // of entries: the attribute or variable that holds their container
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
  Finer finer = Finer::No;
  uint8_t depth = 0;  // how many parents it has
  bool cuttable = false;
  bool nameless = false;  // under a container that only native code holds
  bool part = false;      // a model's or an optimizer's own make-up
  bool bounded = false;
  bool is_private_field = false;  // a C field with no name, or one of the standard library's
  bool numbered = false;          // it stands for all the names that differ only in their digits
  bool native = false;            // entries that a search found in the native memory of the holder

  bool is_entries() const { return kind == LabelKind::Item || kind == LabelKind::Key; }

  /// Makes this the class of the entries of the container that it has spelt so far.
  void add_subscript(std::string_view subscript) {
    container = {label, noun, identity};
    for (std::string* spelling : {&label, &noun, &identity}) spelling->append(subscript);
    if (!former_label.empty()) former_label += subscript;
  }
};

}  // namespace unpin
