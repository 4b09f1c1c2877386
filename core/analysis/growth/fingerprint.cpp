#include "analysis/growth/fingerprint.h"

#include "analysis/growth/place_walk.h"
#include "analysis/retention/ownership.h"
#include "base/parallel.h"
#include "snapshot/reach.h"

namespace unpin {
namespace {

/// The counter of a PlaceWalk that keeps only a sum of hashes, and so needs no table of places.
class Fingerprinter {
 public:
  using PlaceRef = uint64_t;
  static constexpr uint64_t kNoPlace = 0;

  Fingerprinter(const Snapshot& snapshot, Only only, uint64_t cached_names)
      : snapshot_(snapshot),
        cached_names_(cached_names),
        counts_values_(only == Only::Objects),
        counts_objects_(only != Only::Tensors),
        has_unplaced_bytes_(snapshot.node_count()) {
    for (const Buffer& buffer : snapshot.buffers) has_unplaced_bytes_[raw(buffer.node)] = true;
  }

  uint64_t run(Progress& progress) && {
    const Counting counting(snapshot_);
    const PlaceNames names(snapshot_);
    uint64_t of_strays = 0;
    side_by_side(
        progress, [&] { of_strays = counts_objects_ ? sum_of_strays(counting, names) : 0; },
        [&](Progress& own) { PlaceWalk(snapshot_, names, *this, own).run(counting.rooting); },
        "counting objects");
    for (const NodeId node : snapshot_.nodes()) {
      if (has_unplaced_bytes_[raw(node)]) add_bytes(names.of_class(node), node);
    }
    return sum_ + of_strays;
  }

  static void expect(const Arrival<uint64_t>& /*arrival*/) {}

  uint64_t settle(const Arrival<uint64_t>& arrival) {
    const uint64_t place = extend_key(arrival.parent, arrival.step);
    add_value(place, arrival.node);
    if (has_unplaced_bytes_[raw(arrival.node)]) add_bytes(place, arrival.node);
    return place;
  }

  void add_entries(uint64_t place, uint64_t count) {
    if (counts_objects_) add(place, Amount::Entries, count);
  }

  void add_value(uint64_t place, NodeId node) {
    if (!counts_objects_) return;
    add(place, Amount::Objects, 1);
    add(place, Amount::TextBytes, text_bytes_of(snapshot_, node));
  }

 private:
  enum class Amount : uint8_t { Objects, Entries, TextBytes, Buffers, Bytes, Counts, Dead };

  static uint64_t term(uint64_t place, Amount amount, uint64_t count) {
    return (extend_key(place, raw(amount)) | 1U) * count;
  }
  void add(uint64_t place, Amount amount, uint64_t count) { sum_ += term(place, amount, count); }

  void add_bytes(uint64_t place, NodeId node) {
    has_unplaced_bytes_[raw(node)] = false;
    add(place, Amount::Buffers, 1);
    add(place, Amount::Bytes, snapshot_.buffer(node)->bytes);
  }

  /// What has no place: the objects that no root reaches, and the counts that no edge explains.
  uint64_t sum_of_strays(const Counting& counting, const PlaceNames& names) const {
    const auto reached = reached_from(snapshot_, Strength::Strong, [&](NodeId node) {
      return counting.rooting[node] == Rooting::Anchor ||
             counting.rooting[node] == Rooting::Unexplained;
    });
    uint64_t sum = 0, on_values = 0;
    for (const NodeId node : snapshot_.nodes()) {
      if (counting.rooting[node] != Rooting::Anchor) {
        const uint64_t counts = uint64_t{snapshot_.owners[node]} - counting.edges_in[node];
        if (is_plain_value(snapshot_.shape(node))) {
          on_values += counts;
        } else if (counts != 0) {
          sum += term(names.of_class(node), Amount::Counts, counts);
        }
      }
      if (reached[node] == 0)
        sum += term(names.of_class(node), Amount::Dead, 1 + snapshot_.edges(node).size());
    }
    return sum + (counts_values_ ? term(kNoPlace, Amount::Counts, on_values - cached_names_) : 0);
  }

  const Snapshot& snapshot_;
  uint64_t cached_names_;
  bool counts_values_;  // a number or a string is in no cycle, and has no buffer
  bool counts_objects_;
  std::vector<bool> has_unplaced_bytes_;
  uint64_t sum_ = 0;
};

}  // namespace

uint64_t fingerprint_of(const Snapshot& snapshot, Only only, uint64_t cached_names,
                        Progress& progress) {
  return Fingerprinter(snapshot, only, cached_names).run(progress);
}

}  // namespace unpin
