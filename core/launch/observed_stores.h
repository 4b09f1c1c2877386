#pragma once

#include <vector>

#include "launch/store_log.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// The edges that a watched step made, known by addresses, so that the later snapshots of the same
/// process can have them too.
class ObservedStores {
 public:
  ObservedStores() = default;
  /// Holds the log against the snapshot that follows its step.
  ObservedStores(StoreLog log, const Snapshot& snapshot);

  /// Fills the snapshot's `stores` with those that it still has, and adds their stacks.
  void add_to(Snapshot& snapshot) const;

 private:
  struct Sighting {
    Address holder;  // the object, and not its dict
    Address target;
    size_t kind_of_edge;  // a hash of the names of the holder's class and of the edge
    uint32_t entry;
    StoreKind kind;
  };

  StoreLog log_;
  std::vector<Sighting> sightings_;
};

}  // namespace unpin
