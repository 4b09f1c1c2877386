#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "analysis/retention/region.h"
#include "base/huge_pages.h"
#include "base/progress.h"
#include "snapshot/queries.h"

namespace unpin {

/// A key with one more step. Each object needs some, so it is only the finaliser of SplitMix64.
inline uint64_t extend_key(uint64_t key, uint64_t step) {
  key = (std::rotl(key, 23) + 0x9E3779B97F4A7C15) ^ step;
  key = (key ^ key >> 30U) * 0xBF58476D1CE4E5B9;
  key = (key ^ key >> 27U) * 0x94D049BB133111EB;
  return key ^ key >> 31U;
}

/// Hashes of the names that make a place. Generated ones, such as `__compiled_fn_12`, are one name.
class PlaceNames {
 public:
  explicit PlaceNames(const Snapshot& snapshot);

  uint64_t of_start(NodeId node) const;
  uint64_t of_step(EdgeId edge) const {
    return extend_key(label_hashes_[snapshot_.label_of[edge]], of_class(snapshot_.target[edge]));
  }
  uint64_t of_class(NodeId node) const { return class_hashes_[snapshot_.class_of[node]]; }

  /// The step marker, the checks and a test runner's records are no part of the program.
  bool is_harness(NodeId node) const;
  bool has_harness_class(NodeId node) const {
    return is_harness_class_[raw(snapshot_.class_of[node])];
  }
  /// Whether the edge leads to what a text file has read ahead or not yet written. That fills for
  /// many steps, but never beyond a few KiB.
  bool is_to_pending_text(NodeId holder, EdgeId edge) const {
    return snapshot_.label(edge).flags.has(LabelFlag::Inferred) && text_files_.contains(holder) &&
           snapshot_.shape(snapshot_.target[edge]) != Shape::Object;
  }

 private:
  const Snapshot& snapshot_;
  Instances text_files_;
  Column<ClassId, uint64_t> class_hashes_;
  Column<LabelId, uint64_t> label_hashes_;
  std::vector<bool> is_harness_class_;
};

/// A node that has been reached, and has no place yet. A start has no edge.
template <typename PlaceRef>
struct Arrival {
  uint64_t step;
  PlaceRef parent;
  NodeId node;
  EdgeId edge;
};

/// Takes each reachable object along its shortest way from a root. The `Counter` says what a place
/// is, in `PlaceRef` and `kNoPlace`, and is told of:
///  - `expect(arrival)` shortly before `settle(arrival)`, which gives the node's place;
///  - `add_entries(place, count)` for what a container there has;
///  - `add_value(place, node)` for a number or string that only counts for its container.
template <typename Counter>
class PlaceWalk {
 public:
  PlaceWalk(const Snapshot& snapshot, const PlaceNames& names, Counter& counter, Progress& progress)
      : snapshot_(snapshot),
        names_(names),
        counter_(counter),
        progress_(progress),
        seen_(snapshot.node_count()) {
    reserve_in_huge_pages(queue_, snapshot.node_count());
  }

  void run(const Column<NodeId, Rooting>& rooting) && {
    const auto is_root = [&](NodeId node) {
      return snapshot_.has(node, NodeFlag::Root) && !snapshot_.has(node, NodeFlag::Folded);
    };
    // What lasts longest claims first: a frame or a native holder may be gone in the next snapshot.
    from([&](NodeId node) { return is_root(node) && snapshot_.shape(node) == Shape::Module; });
    from([&](NodeId node) { return is_root(node) && !is_plain_value(snapshot_.shape(node)); });
    from([&](NodeId node) {
      return rooting[node] == Rooting::Unexplained && snapshot_.shape(node) != Shape::Text;
    });
  }

 private:
  using PlaceRef = Counter::PlaceRef;
  static constexpr size_t kBatch = 32, kBetweenReports = 65536;

  /// Visits all that these reach and that no earlier call did.
  template <typename IsStart>
  void from(IsStart is_start) {
    queue_.clear();
    for (const NodeId node : snapshot_.nodes()) {
      if (!seen_[raw(node)] && is_start(node) && !names_.is_harness(node))
        enqueue({names_.of_start(node), Counter::kNoPlace, node, EdgeId::None});
    }
    // Ties go by address, since ids differ from step to step and a place must not.
    std::ranges::sort(queue_, {}, [&](const Arrival<PlaceRef>& start) {
      return std::pair(start.step, snapshot_.address[start.node]);
    });
    for (size_t first = 0, reported = 0; first < queue_.size();) {
      const size_t count = std::min(kBatch, queue_.size() - first);
      visit_batch(std::span(queue_).subspan(first, count));
      first += count;
      if (first < reported + kBetweenReports) continue;
      progress_.at("counting objects");
      if (2 * first > queue_.size())
        queue_.erase(queue_.begin(), queue_.begin() + std::exchange(first, 0));
      reported = first;
    }
  }

  void enqueue(const Arrival<PlaceRef>& arrival) {
    seen_[raw(arrival.node)] = true;
    queue_.push_back(arrival);
  }

  /// Each pass asks for the memory that the next one needs, so that the cache misses overlap. The
  /// queue has room for every node, so the batch stays where it is.
  [[gnu::flatten]] void visit_batch(std::span<Arrival<PlaceRef>> batch) {
    for (const Arrival<PlaceRef>& each : batch) {
      counter_.expect(each);
      __builtin_prefetch(&snapshot_.edges_end[each.node]);
      __builtin_prefetch(&snapshot_.size[each.node]);
    }
    std::array<PlaceRef, kBatch> places{};
    for (size_t index = 0; index < batch.size(); ++index) {
      const uint32_t first = raw(*snapshot_.edges(batch[index].node).begin());
      __builtin_prefetch(snapshot_.target.values().data() + first);
      __builtin_prefetch(snapshot_.label_of.values().data() + first);
      places[index] = counter_.settle(batch[index]);
    }
    for (size_t index = 0; index < batch.size(); ++index) visit(batch[index].node, places[index]);
  }

  void visit(NodeId node, PlaceRef place) {
    uint64_t entries = 0;
    for (const EdgeId edge : snapshot_.edges(node)) {
      if (!snapshot_.holds(edge)) continue;
      const LabelKind kind = snapshot_.label(edge).kind;
      const NodeId target = snapshot_.target[edge];
      // The interpreter's cache of attribute names keeps a few thousand, and fills slowly.
      if (kind == LabelKind::Native && snapshot_.shape(target) == Shape::Text) continue;
      if (names_.is_to_pending_text(node, edge)) continue;
      entries += uint64_t{is_entry(kind) && kind != LabelKind::Key};
      if (seen_[raw(target)] || names_.has_harness_class(target)) continue;
      const bool is_own_part =
          snapshot_.has(target, NodeFlag::Folded) && snapshot_.unfolded(target) == node;
      if (snapshot_.has(target, NodeFlag::Root) && !is_own_part) continue;
      if (is_plain_value(snapshot_.shape(target)) && (is_entry(kind) || kind == LabelKind::Fixed)) {
        seen_[raw(target)] = true;
        counter_.add_value(place, target);
      } else {
        enqueue({names_.of_step(edge), place, target, edge});
      }
    }
    counter_.add_entries(place, entries);
  }

  const Snapshot& snapshot_;
  const PlaceNames& names_;
  Counter& counter_;
  Progress& progress_;
  std::vector<bool> seen_;
  std::vector<Arrival<PlaceRef>> queue_;
};

/// The bytes of a string or a bytes object, and 0 for anything else.
inline uint64_t text_bytes_of(const Snapshot& snapshot, NodeId node) {
  const Shape shape = snapshot.shape(node);
  return shape == Shape::Text || shape == Shape::Bytes ? snapshot.size[node] : 0;
}

}  // namespace unpin
