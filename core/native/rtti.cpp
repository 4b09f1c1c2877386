#include "native/rtti.h"

#include <algorithm>

namespace unpin::native {

using platform::kWord;

bool Rtti::is_a(Address object, std::string_view mangled_name) {
  const Address vtable = memory_.pointer(object);
  if (vtable == Address::Null) return false;
  const auto [entry, is_new] = by_vtable_.try_emplace(vtable);
  if (is_new) entry->second = lineage(memory_.pointer(vtable - kWord));
  return std::ranges::find(entry->second, mangled_name) != entry->second.end();
}

std::string Rtti::name_of(Address type_info) {
  return memory_.c_string(memory_.pointer(type_info + kWord));
}

std::vector<std::string> Rtti::lineage(Address type_info) {
  constexpr size_t kMostClasses = 64;
  constexpr uint64_t kOnlyBase = 16, kBaseCount = 20, kBases = 24, kBaseSize = 16;
  std::vector<Address> classes{type_info};
  std::vector<std::string> names;
  while (names.size() < std::min(classes.size(), kMostClasses)) {
    const Address current = classes[names.size()];
    names.push_back(name_of(current));
    // A type_info is itself polymorphic, and its own class says how it lists its bases.
    const std::string form = name_of(memory_.pointer(memory_.pointer(current) - kWord));
    if (form == "N10__cxxabiv120__si_class_type_infoE") {
      classes.push_back(memory_.pointer(current + kOnlyBase));
    } else if (form == "N10__cxxabiv121__vmi_class_type_infoE") {
      const uint64_t count =
          std::min<uint64_t>(memory_.get<uint32_t>(current + kBaseCount), kMostClasses);
      for (uint64_t base = 0; base < count; ++base) {
        classes.push_back(memory_.pointer(current + kBases + base * kBaseSize));
      }
    }
  }
  return names;
}

}  // namespace unpin::native
