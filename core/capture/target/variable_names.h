#pragma once

#include <string>
#include <vector>

#include "capture/target/memory.h"
#include "capture/target/symbol_file.h"

namespace unpin {

/// The names of a library's variables, from the symbol table in its file, which is not in memory.
/// There are none if the file is stripped, out of reach, or not the one that the target loaded.
class VariableNames {
 public:
  VariableNames(Memory& memory, Address image);

  /// Mangled; empty if no variable is at `address`.
  std::string at(Address address) const;

  /// Every variable's mangled name and its address.
  std::vector<std::pair<std::string, Address>> all() const;

 private:
  struct Variable {
    AddressRange range;
    uint32_t name;
  };

  std::string name_of(const Variable& variable) const;

  SymbolFile file_;
  std::vector<Variable> variables_;
};

}  // namespace unpin
