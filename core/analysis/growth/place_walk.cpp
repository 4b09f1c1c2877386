#include "analysis/growth/place_walk.h"

#include <absl/strings/ascii.h>
#include <xxhash.h>

#include "analysis/diagnosis/libraries/library.h"
#include "analysis/retention/describe.h"
#include "analysis/retention/generated_names.h"

namespace unpin {
namespace {

uint64_t combine(uint64_t first, uint64_t second) {
  const std::array parts{first, second};
  return XXH3_64bits(parts.data(), sizeof parts);
}

uint64_t hash_name(std::string_view name) {
  if (std::ranges::none_of(name, [](char letter) { return absl::ascii_isdigit(letter); }))
    return XXH3_64bits(name.data(), name.size());
  const std::string letters = without_digits(without_addresses(name));
  return XXH3_64bits(letters.data(), letters.size());
}

}  // namespace

PlaceNames::PlaceNames(const Snapshot& snapshot)
    : snapshot_(snapshot), text_files_(snapshot, {{"_io", "TextIOWrapper"}}) {
  for (const Class& type : snapshot.classes.values()) {
    is_harness_class_.push_back(
        libraries::ask(&Library::is_harness_module, snapshot.strings[type.module]));
    class_hashes_.add(
        combine(hash_name(snapshot.strings[type.module]), hash_name(snapshot.strings[type.name])));
  }
  for (const Label& label : snapshot.labels.values()) {
    const bool has_name = !is_entry(label.kind) || label.kind == LabelKind::Native;
    label_hashes_.add(
        combine(raw(label.kind), has_name ? hash_name(snapshot.strings[label.name]) : 0));
  }
}

uint64_t PlaceNames::of_start(NodeId node) const {
  return combine(of_class(node), hash_name(scope_name(snapshot_, snapshot_.scope(node))));
}

bool PlaceNames::is_harness(NodeId node) const {
  const ScopeId scope = snapshot_.scope(node);
  if (scope == ScopeId::None) return has_harness_class(node);
  const std::string_view file = snapshot_.strings[snapshot_.scopes[scope].file];
  return file.substr(0, file.rfind('/') + 2).ends_with("/unpin/_");
}

}  // namespace unpin
