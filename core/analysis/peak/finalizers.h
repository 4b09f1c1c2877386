#pragma once

#include <absl/container/flat_hash_set.h>

#include <set>

#include "analysis/retention/describe.h"

namespace unpin {

/// The objects whose end does more than free memory: they have a `__del__`, or a weak reference.
class Finalizers {
 public:
  explicit Finalizers(const Snapshot& snapshot) : snapshot_(snapshot) {
    for (const EdgeId edge : snapshot.target.ids()) {
      if (!snapshot.holds(edge) && !snapshot.label(edge).flags.has(LabelFlag::Inferred))
        weakly_held_.insert(snapshot.target[edge]);
    }
    constexpr std::string_view kMethod = ".__del__";
    for (const Scope& scope : snapshot.scopes.values()) {
      const std::string_view name = snapshot.strings[scope.name];
      if (name.ends_with(kMethod)) classes_.insert(name.substr(0, name.size() - kMethod.size()));
    }
  }

  /// Whether `node` is one, or has one that nothing else has.
  bool are_in(NodeId node) const {
    constexpr size_t kMostVisited = 10'000;
    std::vector<NodeId> parts{node};
    for (size_t next = 0; next < parts.size() && next < kMostVisited; ++next) {
      const NodeId part = parts[next];
      if (buffer_behind(snapshot_, part) != nullptr) continue;
      if (weakly_held_.contains(part) || has_method(snapshot_.class_of[part])) return true;
      for (const EdgeId edge : snapshot_.edges(part)) {
        if (snapshot_.holds(edge) && snapshot_.owners[snapshot_.target[edge]] <= 1)
          parts.push_back(snapshot_.target[edge]);
      }
    }
    return false;
  }

 private:
  bool has_method(ClassId type) const {
    const auto has = [&](ClassId each) {
      return classes_.contains(snapshot_.strings[snapshot_.classes[each].name]);
    };
    return has(type) || std::ranges::any_of(snapshot_.ancestors_of(type), has);
  }

  const Snapshot& snapshot_;
  absl::flat_hash_set<NodeId> weakly_held_;
  std::set<std::string_view> classes_;
};

}  // namespace unpin
