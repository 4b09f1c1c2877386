#include "capture/target/variable_names.h"

#include <algorithm>

namespace unpin {

VariableNames::VariableNames(Memory& memory, Address image) : file_(memory, image) {
  for (const Elf64_Sym& symbol : file_.symbols(0, file_.size())) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT &&
        (file_.section_flags(symbol) & SHF_WRITE) != 0)
      variables_.push_back({file_.range_of(symbol), symbol.st_name});
  }
  std::ranges::sort(variables_, {}, [](const Variable& variable) { return variable.range.start; });
}

std::string VariableNames::name_of(const Variable& variable) const {
  constexpr uint64_t kLongestName = 512;
  return file_.name(variable.name, kLongestName);
}

std::vector<std::pair<std::string, Address>> VariableNames::all() const {
  std::vector<std::pair<std::string, Address>> all;
  all.reserve(variables_.size());
  for (const Variable& variable : variables_)
    all.emplace_back(name_of(variable), variable.range.start);
  return all;
}

std::string VariableNames::at(Address address) const {
  const auto next = std::ranges::upper_bound(
      variables_, address, {}, [](const Variable& variable) { return variable.range.start; });
  if (next == variables_.begin() || !std::prev(next)->range.contains(address)) return {};
  return name_of(*std::prev(next));
}

}  // namespace unpin
