#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <vector>

#include "analysis/diagnosis/culprit.h"
#include "analysis/retention/retention_graph.h"

namespace unpin {

/// Picks, for each node of a simulation, the edge to cut on its way from a root or a cycle. Ways
/// with the same classes of edges are one pattern and are judged once, so the cost is linear.
class Blame {
 public:
  Blame(RetentionGraph& retention, const Simulation& simulation);

  /// Nothing when no edge on the way can be changed from Python. `earlier` is what has been cut
  /// above the node already.
  std::optional<Culprit> first_choice(uint32_t node, std::span<const Culprit> earlier);

  /// Every edge on the way that can be cut, from the outside in.
  std::vector<Culprit> choices(uint32_t node);

 private:
  struct Pattern {
    uint32_t parent = kNone;      // kNone where a way starts
    std::optional<Culprit> step;  // at a start, the best break of its cycle
    bool is_dead = false;
    bool repeats = false;  // the step recurs further down, as in a linked list
    uint32_t nodes = 0;    // that this step leads to
    uint32_t sources = 0;  // of the parent's nodes, those that take this step
  };

  uint32_t start_pattern(uint32_t node);
  uint32_t extend(uint32_t pattern, Culprit step);
  std::optional<Culprit> step_to(uint32_t node) const;
  std::optional<Culprit> holder_of_graph(uint32_t tensor) const;
  Reason reason_for(const Link& link) const;
  Culprit way_back(const Link& entry) const;
  bool only_its_dict_holds(const Link& entry) const;
  std::vector<uint32_t> steps_of(uint32_t pattern) const;
  std::optional<Culprit> judge_dead(uint32_t pattern, bool leave_cycle);
  std::optional<Culprit> judge_live(uint32_t pattern, bool small_view, bool is_registered);
  std::optional<Culprit> what_is_traced(std::span<const uint32_t> steps,
                                        std::optional<Culprit> registry);
  std::optional<Culprit> where_it_multiplies(std::span<const uint32_t> steps, bool is_registered);

  RetentionGraph& retention_;
  const Snapshot& snapshot_;
  const Simulation& simulation_;
  std::vector<Pattern> patterns_;
  std::vector<uint32_t> pattern_of_;
  absl::flat_hash_map<std::tuple<uint32_t, EdgeClassId, Reason>, uint32_t> extensions_;
  std::map<Cut, uint32_t> cycle_patterns_;
  std::map<std::tuple<uint32_t, bool, bool>, std::optional<Culprit>> live_verdicts_;
  std::map<std::pair<uint32_t, bool>, std::optional<Culprit>> dead_verdicts_;
};

}  // namespace unpin
