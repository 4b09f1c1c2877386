#pragma once

#include <absl/container/flat_hash_set.h>

#include "capture/reuse/moment.h"

namespace unpin::reuse {

/// The objects of a snapshot that have a changed word, in themselves or in a part such as a table.
struct TouchedObjects {
  /// `earlier` is the moment of the snapshot.
  TouchedObjects(const Snapshot& snapshot, const MemoryUses& uses, const ChangedWords& words,
                 const Moment& earlier);

  absl::flat_hash_set<Address> all;
  /// Those that something unchanged knows by their address, ascending. The others may have been
  /// replaced by their like.
  std::vector<Address> pinned;
};

}  // namespace unpin::reuse
