#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "capture/python/counts.h"
#include "capture/python/field_names.h"
#include "capture/python/interner.h"
#include "capture/python/values.h"

namespace unpin::python {

class HeapView;
class Readout;
struct Object;

/// Reports what one object holds, beyond its fields, its dict and its class.
using Reader = std::function<void(HeapView&, const Object&, Readout&)>;

struct NamedField {
  uint64_t offset;
  std::string_view name;
  LabelKind kind = LabelKind::Fixed;
};

/// What unpin knows about a C type, and so about the start of every subclass's instances.
struct TypeRule {
  std::string_view name;  // tp_name
  Shape shape = Shape::Object;
  Reader read{};
  std::vector<NamedField> fields{};
  uint64_t size = 0;                     // of the body that the offsets are for; 0 accepts any size
  bool is_complete = true;               // otherwise the generic rules apply to the rest of it
  bool shows_native_references = false;  // its tp_traverse also visits its C++ containers
};

struct Field {
  uint64_t offset;
  LabelId label;
};

/// How to read the instances of one type. Sizes and offsets are those of the body.
struct Type {
  Address address{};  // null for a native class
  ClassId id{};
  Shape shape = Shape::Object;
  uint64_t flags = 0;
  uint64_t basic_size = 0;
  uint64_t item_size = 0;
  uint64_t fixed_size = 0;  // of a whole instance with its headers, but without items
  int64_t dict_offset = 0;
  Reader read;
  std::vector<Field> fields;
  std::vector<Field> scanned_fields;  // words that may or may not be references
  uint64_t unknown_from = 0;  // where what no rule decodes starts, items included; 0 if nowhere
  uint64_t least_items = 0;   // of a struct sequence, whose last fields lie past its ob_size
  std::vector<LabelId> item_labels;  // of a named tuple
  Address shared_keys{};
  bool shows_native_references = false;
  bool is_leaf = false;  // numbers and strings, whose instances have nothing but a size

  bool is_native() const { return address == Address::Null; }
  bool has(uint64_t flag) const { return (flags & flag) != 0; }
};

/// Every type met so far. Each gets a Class in the snapshot, with the same index.
class Types {
 public:
  Types(Memory& memory, const Interpreter& python, const Counts& counts, Interner interner);

  /// Call this before any type is met. A name may have several rules, each for its own size.
  void add_rule(TypeRule rule);

  /// Null unless a type object is at `address`.
  const Type* at(Address address) {
    Recent& recent = recent_[raw(address) / 16 % recent_.size()];
    if (recent.address == address) [[likely]]
      return recent.type;
    const Type* type = known_at(address);
    if (type == nullptr) type = add_python_type(address);
    if (type != nullptr) recent = {address, type};
    return type;
  }
  /// The same, but only for a type that has been met.
  const Type* known_at(Address address) const {
    const auto found = by_address_.find(address);
    return found != by_address_.end() ? found->second : nullptr;
  }
  const Type& operator[](ClassId id) const { return *types_[raw(id)]; }

  /// Adds a class for objects that are not Python's, such as C++ ones.
  ClassId add_native(std::string_view name, Shape shape, Reader read);

  /// Known types whose size in the target is not the expected one. The generic rules read them.
  const std::vector<std::string>& mismatched() const { return mismatched_; }

 private:
  struct Plan;
  struct Recent {
    Address address{};
    const Type* type = nullptr;
  };

  const Type* add_python_type(Address address);
  bool is_type(Address address);
  const TypeRule* rule_for(Address type);
  Class describe(Address address, uint64_t flags);
  void plan_reading(Type& type, Class& description);
  void plan_by_rule(const TypeRule& rule, Plan& plan);
  void plan_members(Address layer, Plan& plan);
  void plan_scan(uint64_t start, Plan& plan);
  void plan_named_items(Type& type);
  void record_ancestors(const Type& type);

  Memory& memory_;
  const Interpreter& python_;
  const Counts& counts_;
  Interner interner_;
  Values values_;
  absl::flat_hash_map<std::string, std::vector<TypeRule>> rules_;
  std::vector<std::unique_ptr<Type>> types_;
  std::array<Recent, 1024> recent_{};
  absl::flat_hash_map<Address, const Type*> by_address_;
  absl::flat_hash_map<Address, FieldNames> field_names_;  // that each type itself declares
  PxdFiles pxd_files_;
  std::vector<std::string> mismatched_;
  int ancestor_depth_ = 0;
};

}  // namespace unpin::python
