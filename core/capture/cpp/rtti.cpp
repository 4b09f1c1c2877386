#include "capture/cpp/rtti.h"

#include <absl/strings/str_replace.h>
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace unpin::cpp {

using platform::kWord;

namespace {

constexpr std::string_view kGnuControlBlock = "St16_Sp_counted_baseILN9__gnu_cxx12_Lock_policyE2EE";
constexpr std::string_view kLlvmControlBlock = "NSt3__119__shared_weak_countE";

}  // namespace

bool ClassInfo::is_a(std::string_view mangled_name) const {
  return std::ranges::find(lineage, mangled_name) != lineage.end();
}

bool ClassInfo::is_control_block() const {
  return is_a(kGnuControlBlock) || is_a(kLlvmControlBlock);
}

std::string ClassInfo::name() const { return demangle(lineage.front()); }

std::string demangle(const std::string& name) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return demangled ? absl::StrReplaceAll(demangled.get(), {{"(anonymous namespace)::", ""}}) : name;
}

const ClassInfo* Rtti::class_of(Address object) {
  const Address vtable = raw(object) % kWord == 0 ? memory_.pointer(object) : Address::Null;
  if (raw(vtable) < platform::kLowestAddress) return nullptr;
  auto& [recent_vtable, recent_class] = recent_[raw(vtable) / kWord % recent_.size()];
  if (recent_vtable == vtable) return recent_class;
  // The search for saved tensors asks about any word at all.
  if (!memory_.is_mapped(vtable, kWord)) return nullptr;
  const auto [entry, is_new] = by_vtable_.try_emplace(vtable);
  // The offset to the whole object is not 0 in the vtable of a second base.
  if (is_new && memory_.word(vtable - 2 * kWord) == 0)
    entry->second.lineage = lineage(memory_.pointer(vtable - kWord));
  recent_vtable = vtable;
  return recent_class = entry->second.lineage.empty() ? nullptr : &entry->second;
}

uint32_t Rtti::shared_count(Address block) {
  const ClassInfo* type = class_of(block);
  if (type == nullptr) return 0;
  const auto count = memory_.get<uint32_t>(block + kWord);
  if (type->is_a(kGnuControlBlock)) return count;
  return type->is_a(kLlvmControlBlock) ? count + 1 : 0;  // libc++ counts from 0
}

std::string Rtti::name_of(Address type_info) {
  constexpr size_t kLongestName = 1024;
  const std::string name = memory_.c_string(memory_.pointer(type_info + kWord), kLongestName);
  return name.starts_with('*') ? name.substr(1) : name;  // GCC's mark of internal linkage
}

std::vector<std::string> Rtti::lineage(Address type_info) {
  constexpr size_t kMostClasses = 64;
  constexpr uint64_t kOnlyBase = 16, kBaseCount = 20, kBases = 24, kBaseSize = 16;
  std::vector<Address> classes{type_info};
  std::vector<std::string> names;
  while (names.size() < std::min(classes.size(), kMostClasses)) {
    const Address current = classes[names.size()];
    // A type_info is itself polymorphic, and its own class says how it lists its bases.
    const std::string form = name_of(memory_.pointer(memory_.pointer(current) - kWord));
    if (!form.starts_with("N10__cxxabiv1")) break;
    names.push_back(name_of(current));
    if (form.ends_with("__si_class_type_infoE")) {
      classes.push_back(memory_.pointer(current + kOnlyBase));
    } else if (form.ends_with("__vmi_class_type_infoE")) {
      const uint64_t count =
          std::min<uint64_t>(memory_.get<uint32_t>(current + kBaseCount), kMostClasses);
      for (uint64_t base = 0; base < count; ++base) {
        classes.push_back(memory_.pointer(current + kBases + base * kBaseSize));
      }
    }
  }
  return names;
}

std::string_view without_namespaces(std::string_view name) {
  const size_t last = name.substr(0, name.find('<')).rfind("::");
  return last == std::string_view::npos ? name : name.substr(last + 2);
}

std::string_view first_template_argument(std::string_view name) {
  const size_t start = name.find('<') + 1;
  int depth = 0;
  for (size_t end = start; end < name.size(); ++end) {
    if (depth == 0 && (name[end] == ',' || name[end] == '>'))
      return name.substr(start, end - start);
    depth += int{name[end] == '<'} - int{name[end] == '>'};
  }
  return name;
}

}  // namespace unpin::cpp
