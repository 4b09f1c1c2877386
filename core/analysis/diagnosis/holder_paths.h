#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <vector>

#include "analysis/diagnosis/inspector.h"

namespace unpin {

/// The path to each node of a simulation, from a root or a dead cycle. Paths with the same classes
/// of edges share a pattern, which is inspected once, so the cost is linear in the heap.
class HolderPaths {
 public:
  HolderPaths(RetentionGraph& retention, const Simulation& simulation);

  /// The edge to cut on the path to `node`; null when none can be changed from Python. `earlier`
  /// is what has been cut above the node already. The result lives as long as this object.
  const Culprit* best_cut(uint32_t node, std::span<const Culprit> earlier);

  /// Every edge on the path that can be cut, the better fixes first.
  std::vector<Culprit> all_cuts(uint32_t node);

 private:
  /// A node of the tree of patterns: the last step of a path, below the pattern of the rest.
  struct Pattern {
    uint32_t parent = kNone;  // kNone where a path starts
    EdgeClassId edges = EdgeClassId::None;
    const Reason* reason = nullptr;
    bool is_dead = false;
    bool repeats = false;
    uint32_t nodes = 0;    // that this step leads to
    uint32_t sources = 0;  // of the parent's nodes, those that take this step
  };

  uint32_t start_pattern(uint32_t node);
  uint32_t extend(uint32_t pattern, const Culprit& step);
  std::optional<Culprit> step_to(uint32_t node) const;
  Path path_of(uint32_t pattern) const;
  const std::optional<Culprit>& best_cut_of_dead(uint32_t pattern, bool leave_cycle);

  RetentionGraph& retention_;
  const Simulation& simulation_;
  std::vector<Pattern> patterns_;
  std::vector<uint32_t> pattern_of_;
  absl::flat_hash_map<std::tuple<uint32_t, EdgeClassId, const Reason*>, uint32_t> extensions_;
  std::map<Cut, uint32_t> cycle_patterns_;
  std::map<uint32_t, Culprit> cycle_breaks_;  // by the pattern of the cycle
  std::map<std::tuple<uint32_t, bool, bool>, std::optional<Culprit>> live_cuts_;
  std::map<std::pair<uint32_t, bool>, std::optional<Culprit>> dead_cuts_;
};

}  // namespace unpin
