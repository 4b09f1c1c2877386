#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>
#include <vector>

#include "target/memory.h"

namespace unpin::native {

/// Reads the run-time type information of the Itanium C++ ABI, which release builds keep.
class Rtti {
 public:
  explicit Rtti(Memory& memory) : memory_(memory) {}

  /// Whether a polymorphic object at `object` is of, or derives from, the class with this mangled
  /// name, such as "N3c1010TensorImplE". False for anything that is not such an object.
  bool is_a(Address object, std::string_view mangled_name);

 private:
  std::string name_of(Address type_info);
  std::vector<std::string> lineage(Address type_info);

  Memory& memory_;
  absl::flat_hash_map<Address, std::vector<std::string>> by_vtable_;
};

}  // namespace unpin::native
