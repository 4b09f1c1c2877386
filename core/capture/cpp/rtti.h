#pragma once

#include <absl/container/node_hash_map.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "capture/target/memory.h"

namespace unpin::cpp {

/// A polymorphic C++ class.
struct ClassInfo {
  std::vector<std::string> lineage;  // mangled: the class itself, then its bases

  /// Whether it is, or derives from, the class with this mangled name, such as
  /// "N3c1010TensorImplE".
  bool is_a(std::string_view mangled_name) const;
  /// Whether it is what counts the owners of a `shared_ptr`.
  bool is_control_block() const;
  /// As written in the source: "c10::TensorImpl".
  std::string name() const;
};

/// Reads the run-time type information of the Itanium C++ ABI, which release builds keep.
class Rtti {
 public:
  explicit Rtti(Memory& memory) : memory_(memory) {}

  /// Null unless a polymorphic object starts at `object`.
  const ClassInfo* class_of(Address object);

  bool is_a(Address object, std::string_view mangled_name) {
    const ClassInfo* type = class_of(object);
    return type != nullptr && type->is_a(mangled_name);
  }

  /// The owners of a `shared_ptr` whose control block is at `block`; 0 if none is there.
  uint32_t shared_count(Address block);

 private:
  std::string name_of(Address type_info);
  std::vector<std::string> lineage(Address type_info);

  Memory& memory_;
  absl::node_hash_map<Address, ClassInfo> by_vtable_;
  std::array<std::pair<Address, const ClassInfo*>, 256> recent_{};
};

/// A symbol or a type's name as written in the source; itself if it is not mangled.
std::string demangle(const std::string& name);

/// "Foo<int>" for "outer::inner::Foo<int>".
std::string_view without_namespaces(std::string_view name);

/// The text of the first template argument: "Foo<int>" for "Box<Foo<int>, Other>".
std::string_view first_template_argument(std::string_view name);

}  // namespace unpin::cpp
