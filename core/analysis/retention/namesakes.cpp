#include "analysis/retention/namesakes.h"

#include <algorithm>

namespace unpin {

Namesakes::Namesakes(const Snapshot& snapshot, Indices sites) {
  for (const uint32_t index : sites) {
    const Site& site = snapshot.sites[index];
    const Scope& scope = snapshot.scopes[site.scope];
    by_scope_.emplace_back(snapshot.strings[scope.name], index);
    by_file_[scope.file].push_back(index);
    if (scope.origin != Origin::User) continue;
    of_user_.push_back(index);
    if (!site.flags.has(SiteFlag::OnSelf)) of_user_from_outside_.push_back(index);
  }
  std::ranges::sort(by_scope_);
  for (const auto& [file, in_file] : by_file_) {
    std::string_view path = snapshot.strings[file];
    for (size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/')) {
      path.remove_prefix(slash + 1);
      std::string_view part = path.substr(0, path.find('/'));
      if (part == path && part.ends_with(".py")) part = part.substr(0, part.rfind('.'));
      std::ranges::copy(in_file, std::back_inserter(by_package_[part]));
    }
  }
}

std::vector<uint32_t> Namesakes::within(std::string_view scope) const {
  const auto first_from = [&](std::string_view name) {
    return std::ranges::lower_bound(by_scope_, std::pair(name, uint32_t{0}));
  };
  std::vector<uint32_t> sites;
  for (auto each = first_from(scope); each != by_scope_.end() && each->first == scope; ++each)
    sites.push_back(each->second);
  const std::string prefix = std::string(scope) + ".";
  for (auto each = first_from(prefix); each != by_scope_.end() && each->first.starts_with(prefix);
       ++each)
    sites.push_back(each->second);
  return sites;
}

}  // namespace unpin
