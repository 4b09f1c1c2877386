#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <map>
#include <optional>

#include "snapshot/snapshot.h"

namespace unpin::ledger {

/// The latest victim of a missing Py_DECREF is often still named by a stale stack slot. It is known
/// by its likeness to those that nothing names: the same classes lead from each to a buffer.
class Lookalikes {
 public:
  explicit Lookalikes(const Snapshot& draft);

  void add_lost(NodeId node);
  bool has_lost() const { return !lost_.empty(); }
  bool resembles_the_lost(NodeId node) const;

 private:
  using Likeness = std::array<ClassId, 5>;

  std::optional<Likeness> likeness_of(NodeId node) const;

  const Snapshot& draft_;
  absl::flat_hash_set<NodeId> buffers_;
  std::map<Likeness, uint32_t> lost_;
};

}  // namespace unpin::ledger
