#pragma once

#include <optional>
#include <span>

#include "analysis/diagnosis/culprit.h"
#include "analysis/retention/retention_graph.h"

// An inspector knows one sign of a leak. It looks, and may return evidence; it decides nothing.
// docs/extending.md shows how to add one.
namespace unpin {

/// One edge on the path from a root or a cycle to a node.
struct PathLink {
  const RetentionGraph& retention;
  const Snapshot& snapshot;
  const Simulation& simulation;
  uint32_t node;  // that it leads to, as an index into the simulation's region
  const Link& link;
  const EdgeClass& edges;

  /// The class of the edge by which the path reaches `earlier`; None if it has none.
  EdgeClassId class_into(uint32_t earlier) const {
    return simulation.region.links[simulation.tree.via[earlier]].edge_class;
  }
};

/// One class of edges on a path.
struct PathStep {
  EdgeClassId id;
  const Reason* reason;  // as `Inspector::on_link` named it
  uint32_t instances;    // the objects that it leads to, of those that the path goes on from
  bool repeats;          // it recurs further down, as in a linked list

  bool is(const Reason& other) const { return reason == &other; }
};

/// The edges that can be cut between a root or a dead cycle and a buffer, the outermost first.
struct Path {
  RetentionGraph& retention;
  std::vector<PathStep> steps;
  /// The best edge at which to break the dead cycle, unless that has been tried enough.
  const Culprit* cycle_break = nullptr;
  bool ends_in_small_view = false;
  /// Another container is already known to hold the same objects.
  bool is_registered = false;

  const EdgeClass& edges(size_t step) const { return retention.classes()[steps[step].id]; }
  const SourceFacts& source(size_t step) const { return retention.source_facts(steps[step].id); }
  /// The outermost step with this reason.
  std::optional<size_t> find(const Reason& reason) const {
    const auto found = std::ranges::find(steps, &reason, &PathStep::reason);
    return found == steps.end() ? std::nullopt : std::optional<size_t>(found - steps.begin());
  }
};

/// Evidence for cutting one step of a path.
struct Nomination {
  size_t step;
  Evidence evidence;
};

/// One class of edges on a dead cycle.
struct CycleEdges {
  struct Ends {
    NodeId holder;
    NodeId target;
  };

  const Snapshot& snapshot;
  const EdgeClass& edges;
  const SourceFacts& source;
  std::span<const Ends> instances;  // never empty

  NodeId target() const { return instances.front().target; }
  Shape target_shape() const { return snapshot.shape(target()); }
  std::string_view name() const { return snapshot.strings[edges.name]; }
};

/// The weights of nominations. The heaviest wins, and of equals the outermost.
namespace path_weight {
inline constexpr int kCertain = 100;
inline constexpr int kWastesBuffer = 80;
inline constexpr int kLikely = 60;
inline constexpr int kGrows = 40;
inline constexpr int kChanges = 20;
inline constexpr int kLastResort = 0;
}  // namespace path_weight

/// The weight of a shape on a cycle. It is more than all signs together.
inline constexpr int kSureOnCycle = 20;

/// The weights of the evidence for a whole fix, which are added up.
namespace fix_weight {
inline constexpr int kNeeded = 60;
inline constexpr int kCarriesGrowth = 30;
inline constexpr int kFirstChoice = 25;
inline constexpr int kKnownShape = 25;
inline constexpr int kHint = 5;
}  // namespace fix_weight

struct Candidate;

/// Each function may be null.
struct Inspector {
  /// Names the reason of an edge that can be cut, or of one near it. It runs for every edge of a
  /// heap, so it must be quick. The first inspector that answers is believed.
  std::optional<Culprit> (*on_link)(const PathLink&) = nullptr;
  /// The same for an edge that cannot be cut, which may implicate one above it that can.
  std::optional<Culprit> (*on_fixed_link)(const PathLink&) = nullptr;
  /// Nominates a step of a path from a root. The path has at least one.
  std::optional<Nomination> (*on_live_path)(const Path&) = nullptr;
  /// Nominates a step of a path from a dead cycle, in place of breaking the cycle.
  std::optional<Nomination> (*on_dead_path)(const Path&) = nullptr;
  /// Names a shape, of which the first is believed, or gives a sign, of which all are added up.
  std::optional<Evidence> (*on_cycle)(const CycleEdges&) = nullptr;
  /// Weighs an edge of a fix for a whole finding, by its steps and its watched stores too. Unlike
  /// the others, it cannot change a finding's signature.
  std::optional<Evidence> (*on_candidate)(const Candidate&) = nullptr;
};

namespace inspectors {
#define UNPIN_INSPECTOR(name) extern const Inspector name;
#include "analysis/diagnosis/inspectors.inc"
#undef UNPIN_INSPECTOR
}  // namespace inspectors

}  // namespace unpin
