#pragma once

#include <map>
#include <optional>
#include <set>

#include "analysis/diagnosis/finding.h"
#include "analysis/diagnosis/observation.h"

namespace unpin {

/// What the links of one class do in a finding's region.
struct ClassFacts {
  EdgeId sample = EdgeId::None;
  bool is_on_cycle = false;
  /// In how many steps one holder got entries that it still has.
  uint32_t steps_with_gains = 0;
  /// Each step gives the variable a value that holds the one before.
  bool extends_chain = false;
  /// What it holds, directly or through tuples, gains entries.
  bool holds_gains = false;
};

/// A finding with its region as captured, and all that steps have shown of that.
class Suspects {
 public:
  Suspects(RetentionGraph& retention, const Finding& finding, const Simulation& simulation,
           const Hindsight* hindsight);

  RetentionGraph& retention;
  const Snapshot& snapshot;
  const Finding& finding;
  const Simulation& simulation;

  /// Of every class with a link in the region.
  const std::map<EdgeClassId, ClassFacts>& classes() const { return classes_; }
  const ClassFacts& facts(EdgeClassId id) const;
  /// The snapshots after the baseline, if the finding is reachable and grew over them; else 0.
  uint32_t steps_of_growth() const { return steps_; }
  bool gains_entries(EdgeClassId id) const;
  /// Whether the class is how what one step made is still held in the next.
  bool carries_growth(EdgeClassId id) const;
  /// The targets that a fix must free: those that the earlier steps added, if they added any.
  const std::vector<NodeId>& leaked() const { return leaked_; }
  const std::optional<Observation>& observation(EdgeClassId id);

 private:
  std::map<EdgeClassId, std::set<uint32_t>> births_of_entries(const Ages& ages, uint32_t node);
  void count_gains(const Ages& ages);

  const Hindsight* hindsight_;
  uint32_t steps_ = 0;
  std::map<EdgeClassId, ClassFacts> classes_;
  std::map<EdgeClassId, std::optional<Observation>> observations_;
  std::vector<NodeId> leaked_;
};

/// One edge of a fix that is being weighed.
struct Candidate {
  Suspects& suspects;
  const Culprit& culprit;
  const EdgeClass& edges;
  const ClassFacts& facts;

  const SourceFacts& source() const { return suspects.retention.source_facts(culprit.edges); }
  bool is_dead() const { return suspects.finding.kind != Kind::Retained; }
};

}  // namespace unpin
