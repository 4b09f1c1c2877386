#pragma once

#include <string>
#include <vector>

#include "analysis/growth/history.h"
#include "analysis/retention/ownership.h"
#include "base/progress.h"

namespace unpin {

enum class PlaceId : uint32_t { None = kNone };

/// Where objects are: the names and classes on their shortest way from a root, without indices or
/// keys. A place is the same in every snapshot, whatever the addresses.
struct Place {
  uint64_t key = 0;
  uint64_t step = 0;   // the part of the key that the last edge adds
  uint64_t trail = 0;  // the last three steps
  PlaceId parent = PlaceId::None;
  NodeId sample = NodeId::None;
  Tally tally;
};

/// Counts every reachable object at its place. It is far cheaper than a RetentionGraph of the whole
/// heap, which is then needed only for the places that grow.
class Census {
 public:
  Census(const Snapshot& snapshot, const Column<NodeId, Rooting>& rooting, Progress& progress);
  Census(const Snapshot& snapshot, const Ownership& ownership, Progress& progress)
      : Census(snapshot, ownership.rootings(), progress) {}

  /// Parents come first.
  const Column<PlaceId, Place>& places() const { return places_; }
  /// None for what is unreachable, and for a number or string that only counts for its container.
  PlaceId place_of(NodeId node) const { return place_of_[node]; }

  /// A place whose tally is not what it was. A place that is gone has no id, and a new one had
  /// zero.
  struct Difference {
    uint64_t key;
    PlaceId id;
    Tally before;
  };
  std::vector<Difference> differences_from(const Census& earlier) const;

  /// The nearest name above a place, such as "Scheduler.requests".
  std::string name_of(const Snapshot& snapshot, PlaceId place) const;

 private:
  class Walk;

  Column<PlaceId, Place> places_;
  absl::flat_hash_map<uint64_t, PlaceId> by_key_;  // a chain's place has the keys of all its links
  Column<NodeId, PlaceId> place_of_;
  Column<PlaceId, EdgeId> edge_into_;
};

}  // namespace unpin
