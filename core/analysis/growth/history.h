#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "analysis/growth/trend.h"

namespace unpin {

/// How much one holder has in one snapshot.
struct Tally {
  uint64_t bytes = 0;
  uint64_t items = 0;  // the buffers of a finding, or the objects that are themselves at a place
  uint64_t entries = 0;
  uint64_t objects = 0;
  uint64_t object_bytes = 0;
  uint64_t text_bytes = 0;  // those of object_bytes that are in strings
  uint64_t references = 0;
  uint64_t native_bytes = 0;

  Tally& operator+=(const Tally& other);
  bool operator==(const Tally&) const = default;
};

/// The tallies of many holders over the steps. It keeps only changes, so a holder that stands
/// still costs nothing for each step.
class History {
 public:
  using Tallies = absl::flat_hash_map<uint64_t, Tally>;

  /// Adds a step. A baseline forgets all that came before it.
  void add(uint64_t step, Tallies tallies, bool is_baseline);

  struct Update {
    uint64_t holder;
    Tally before;
    Tally now;
  };
  /// The same, from only the holders that changed in the step. The others are then not known.
  void add_changes(uint64_t step, std::span<const Update> updates, bool is_baseline);

  const Tallies& latest() const { return latest_; }
  bool has_changed(uint64_t holder) const { return changes_.contains(holder); }
  /// Whether the last step added `bytes` or more to a holder that has now risen so `times` times,
  /// and has not fallen since.
  bool has_risen(uint64_t bytes, size_t times) const;
  /// One amount of one holder, in every snapshot from the baseline on.
  std::vector<Point> points(uint64_t holder, uint64_t Tally::* amount) const;

 private:
  struct Change {
    size_t index;  // into steps_
    Tally before;
  };

  std::vector<uint64_t> steps_;
  Tallies latest_;
  absl::flat_hash_map<uint64_t, std::vector<Change>> changes_;
};

inline Tally tally_of(const History::Tallies& tallies, uint64_t holder) {
  const auto entry = tallies.find(holder);
  return entry == tallies.end() ? Tally() : entry->second;
}

}  // namespace unpin
