#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <map>
#include <optional>
#include <set>

#include "snapshot/snapshot.h"

namespace unpin::native_search {

/// Recognises an object that a missing Py_DECREF has leaked, though a stale pointer happens to
/// point at it. Such a bug leaks the same kind of object again and again, so an object matches if
/// the same classes lead from it to a buffer as from several that nothing points at. Stale
/// pointers can hide most of a short series, so several doubtful ones may make up for one of those.
class LostPatterns {
 public:
  explicit LostPatterns(const Snapshot& draft);

  /// Notes an object with a count that nothing points at.
  void add_lost(NodeId node);
  /// Notes one that only a pointer of a kind that is often stale points at.
  void add_doubtful(NodeId node);
  bool has_lost() const { return !lost_.empty() || !lost_classes_.empty(); }
  /// With no buffer near, one lost instance of its class is enough, unless that is one of Python's.
  bool matches(NodeId node) const;
  /// Stricter: it takes a buffer of the same size.
  bool matches_with_size(NodeId node) const;

 private:
  using ClassPath = std::array<ClassId, 5>;
  using SizedPath = std::pair<ClassPath, uint64_t>;  // with the bytes of the buffer

  /// Follows the first edge of each object, past numbers and strings. Nothing if no buffer is near.
  std::optional<SizedPath> path_to_buffer(NodeId node) const;

  bool is_series(const SizedPath& path) const;

  const Snapshot& draft_;
  absl::flat_hash_map<NodeId, uint64_t> bytes_;  // of each buffer
  std::map<ClassPath, uint32_t> lost_;
  std::map<SizedPath, uint32_t> lost_by_size_;
  std::map<SizedPath, uint32_t> doubtful_;
  std::set<ClassId> lost_classes_;  // with no buffer near
};

}  // namespace unpin::native_search
