#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <string_view>
#include <vector>

#include "snapshot/snapshot.h"

namespace unpin {

/// Many sites that have one name, such as `data`, sorted by what can relate a site to a variable.
/// Each variable of that name would otherwise pass over them all. Sites are given as their indices.
class Namesakes {
 public:
  using Indices = std::span<const uint32_t>;

  Namesakes(const Snapshot& snapshot, Indices sites);

  /// Those in the class or function of this qualified name, or in anything inside it.
  std::vector<uint32_t> within(std::string_view scope) const;
  Indices in_file(StringId file) const { return list_of(by_file_, file); }
  /// Those whose file has a folder or a stem of this name.
  Indices in_package(std::string_view package) const { return list_of(by_package_, package); }
  Indices of_user() const { return of_user_; }
  /// The user's sites that are not on `self`.
  Indices of_user_from_outside() const { return of_user_from_outside_; }

 private:
  template <typename Key>
  using Lists = absl::flat_hash_map<Key, std::vector<uint32_t>, absl::Hash<Key>, std::equal_to<>>;

  template <typename Key>
  static Indices list_of(const Lists<Key>& lists, Key key) {
    const auto found = lists.find(key);
    return found == lists.end() ? Indices() : found->second;
  }

  std::vector<std::pair<std::string_view, uint32_t>> by_scope_;  // sorted
  Lists<StringId> by_file_;
  Lists<std::string_view> by_package_;
  std::vector<uint32_t> of_user_, of_user_from_outside_;
};

}  // namespace unpin
