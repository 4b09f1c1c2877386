#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <map>
#include <optional>

#include "snapshot/snapshot.h"

namespace unpin::native_search {

/// Recognises the latest object that a missing Py_DECREF has leaked, which a stale stack slot often
/// still points at. Such a bug leaks the same kind of object again and again, so an object matches
/// if the same classes lead from it to a buffer as from several that nothing points at.
class LostPatterns {
 public:
  explicit LostPatterns(const Snapshot& draft);

  /// Notes an object with a count that nothing points at.
  void add_lost(NodeId node);
  bool has_lost() const { return !lost_.empty(); }
  bool matches(NodeId node) const;

 private:
  using ClassPath = std::array<ClassId, 5>;

  /// Follows the first edge of each object, past numbers and strings. Nothing if no buffer is near.
  std::optional<ClassPath> path_to_buffer(NodeId node) const;

  const Snapshot& draft_;
  absl::flat_hash_set<NodeId> buffers_;
  std::map<ClassPath, uint32_t> lost_;
};

}  // namespace unpin::native_search
