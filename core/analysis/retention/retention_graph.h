#pragma once

#include <map>
#include <span>
#include <vector>

#include "analysis/retention/edge_classes.h"
#include "analysis/retention/ownership.h"
#include "base/progress.h"

namespace unpin {

/// A region with a cut applied: which nodes are then alive, and the path that keeps each.
struct Simulation {
  Simulation(const Snapshot& snapshot, const Region& region, std::vector<Hold> holds,
             ShellNames shell_names)
      : region(region),
        liveness(replay(snapshot, region, std::move(holds))),
        tree(snapshot, region, liveness, shell_names) {}

  const Region& region;
  Liveness liveness;
  HolderTree tree;
};

/// What a cut frees.
struct Outcome {
  std::vector<NodeId> still_held;        // behind the cut, but kept by others
  std::vector<NodeId> at_once;           // buffers, by reference counting
  std::vector<NodeId> after_collection;  // those that then still wait for gc.collect()
  uint64_t native_bytes = 0;             // that go, at once or after a collection
};

/// The part of a snapshot that can keep a buffer alive, with the dead objects and the nodes of
/// `also`, and with its edges sorted into named classes. Every report starts from one.
class RetentionGraph {
 public:
  RetentionGraph(const Snapshot& snapshot, Progress& progress, std::span<const NodeId> also = {},
                 ShellNames shell_names = ShellNames::Avoided);
  RetentionGraph(const RetentionGraph&) = delete;
  RetentionGraph& operator=(const RetentionGraph&) = delete;

  const Snapshot& snapshot() const { return snapshot_; }
  Progress& progress() const { return progress_; }
  ShellNames shell_names() const { return shell_names_; }
  const Ownership& ownership() const { return ownership_; }
  const Simulation& as_captured() const { return simulation_; }
  const SourceIndex& sources() const { return sources_; }
  const EdgeClasses& classes() const { return classes_; }
  Life life(NodeId node) const { return simulation_.liveness.life[region_.index_of(node)]; }
  const SourceFacts& source_facts(EdgeClassId id);
  /// The class of a container's entries, even if they are all immortal and so in no region.
  std::pair<EdgeClass, SourceFacts> entries_of(NodeId container);

  /// `targets` must be nodes of this graph.
  Region region_of(std::span<const NodeId> targets);
  Liveness liveness_after(const Region& region, std::span<const EdgeClassId> cut) const;
  Simulation simulate_cut(const Region& region, std::span<const EdgeClassId> cut) const;
  /// For each of `cuts` alone, how many of the cycle's arcs would still be on a cycle.
  std::vector<size_t> arcs_left_without(const Region& region, const Cycle& cycle,
                                        std::span<const EdgeClassId> cuts);
  Outcome outcome_of(std::span<const EdgeClassId> cut);

  /// The tensors over a buffer, and how much of it those that anyone holds can reach.
  struct Views {
    uint64_t tensors = 0;
    uint64_t bytes_in_use = 0;
  };
  Views views_of(NodeId buffer) const;

  /// Whether the tensors that anyone holds cover only a small part of this buffer.
  bool is_mostly_unused(NodeId buffer) const;

 private:
  /// The nodes with a buffer or a native payload.
  std::vector<NodeId> bytes_behind(std::span<const EdgeClassId> cut);

  const Snapshot& snapshot_;
  Progress& progress_;
  ShellNames shell_names_;
  Ownership ownership_;
  SourceIndex sources_;
  Region region_;
  Simulation simulation_;
  EdgeClasses classes_;
  RegionParts parts_;
  Buckets links_by_class_, links_by_finer_class_;
  std::vector<bool> has_bytes_;
  std::vector<bool> is_behind_cut_;  // scratch, all false between calls
  /// By a hash of the cycle's edges. One cycle is in many regions, and each asks about it.
  absl::flat_hash_map<std::pair<size_t, EdgeClassId>, size_t> arcs_left_;
  std::map<EdgeClassId, SourceFacts> source_facts_;
};

/// Whether a node that was `before` no longer leaks. A dead one must go without the collector's
/// help.
constexpr bool is_released(Life before, Life after) {
  return after == Life::Freed || (after == Life::Collectable && before == Life::Reachable);
}

}  // namespace unpin
