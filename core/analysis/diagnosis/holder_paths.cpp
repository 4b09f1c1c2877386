#include "analysis/diagnosis/holder_paths.h"

#include <absl/container/flat_hash_set.h>

#include "analysis/diagnosis/ranker.h"

namespace unpin {
namespace {

constexpr uint32_t kRootPattern = 0;

/// Remembers which nodes have been counted as a source of which pattern.
class CountedSources {
 public:
  explicit CountedSources(size_t nodes) : first_(nodes, kNone) {}

  bool insert(uint32_t pattern, uint32_t source) {
    if (first_[source] != kNone)
      return first_[source] != pattern && others_.emplace(pattern, source).second;
    first_[source] = pattern;
    return true;
  }

 private:
  // Most nodes are a source of one pattern only, which a column holds more cheaply than a set.
  std::vector<uint32_t> first_;
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> others_;
};

}  // namespace

HolderPaths::HolderPaths(RetentionGraph& retention, const Simulation& simulation)
    : retention_(retention),
      simulation_(simulation),
      patterns_(1),
      pattern_of_(simulation.region.size(), kRootPattern) {
  const HolderTree& tree = simulation.tree;
  // For each node, the nearest node at or above it that an edge which can be cut leads to.
  std::vector<uint32_t> last_step(simulation.region.size(), kNone);
  CountedSources counted(simulation.region.size());
  for (const uint32_t node : tree.order) {
    const uint32_t parent = tree.parent[node];
    last_step[node] = node;
    if (parent == kNone) {
      pattern_of_[node] = start_pattern(node);
      continue;
    }
    const std::optional<Culprit> step = tree.cycle_of[node] == kNone ? step_to(node) : std::nullopt;
    if (!step) {
      pattern_of_[node] = pattern_of_[parent];
      last_step[node] = last_step[parent];
      continue;
    }
    pattern_of_[node] = extend(pattern_of_[parent], *step);
    Pattern& pattern = patterns_[pattern_of_[node]];
    ++pattern.nodes;
    pattern.sources += uint32_t{counted.insert(pattern_of_[node], last_step[parent])};
  }
}

uint32_t HolderPaths::start_pattern(uint32_t node) {
  if (simulation_.tree.cycle_of[node] == kNone) return kRootPattern;
  const Cycle& cycle = simulation_.tree.cycles[simulation_.tree.cycle_of[node]];
  Cut classes;
  for (const Arc& arc : cycle.arcs)
    classes.push_back(simulation_.region.links[arc.link].edge_class);
  std::ranges::sort(classes);
  classes.erase(std::unique(classes.begin(), classes.end()), classes.end());
  const auto [entry, is_new] = cycle_patterns_.try_emplace(std::move(classes), patterns_.size());
  if (is_new) {
    std::vector<Culprit> breaks = rank_cycle_breaks(retention_, simulation_.region, cycle);
    if (!breaks.empty()) cycle_breaks_.emplace(entry->second, std::move(breaks.front()));
    patterns_.push_back({.is_dead = true});
  }
  return entry->second;
}

uint32_t HolderPaths::extend(uint32_t pattern, const Culprit& step) {
  const auto [entry, is_new] =
      extensions_.try_emplace({pattern, step.edges, step.reason}, patterns_.size());
  if (!is_new) return entry->second;
  // A step that the path has taken before leads back to its pattern, so a chain has only one.
  for (uint32_t earlier = pattern; earlier != kNone; earlier = patterns_[earlier].parent) {
    if (patterns_[earlier].edges != step.edges || patterns_[earlier].reason != step.reason)
      continue;
    patterns_[earlier].repeats = true;
    return entry->second = earlier;
  }
  patterns_.push_back({pattern, step.edges, step.reason, patterns_[pattern].is_dead});
  return entry->second;
}

std::optional<Culprit> HolderPaths::step_to(uint32_t node) const {
  const Link& link = simulation_.region.links[simulation_.tree.via[node]];
  if (link.edge_class == EdgeClassId::None) return std::nullopt;
  const EdgeClass& edges = retention_.classes()[link.edge_class];
  if (edges.cuttable && edges.part) {
    // The parts of a model are candidates only when nothing above them is.
    const bool is_first = patterns_[pattern_of_[simulation_.tree.parent[node]]].parent == kNone;
    return is_first ? std::optional(Culprit{link.edge_class, &reasons::kOwnData}) : std::nullopt;
  }
  return candidate_for({retention_, retention_.snapshot(), simulation_, node, link, edges});
}

Path HolderPaths::path_of(uint32_t pattern) const {
  Path path{retention_};
  uint32_t instances = patterns_[pattern].nodes;
  for (; patterns_[pattern].parent != kNone; pattern = patterns_[pattern].parent) {
    const Pattern& step = patterns_[pattern];
    path.steps.push_back({step.edges, step.reason, instances, step.repeats});
    instances = step.sources;
  }
  std::ranges::reverse(path.steps);
  if (const auto found = cycle_breaks_.find(pattern); found != cycle_breaks_.end())
    path.cycle_break = &found->second;
  return path;
}

const std::optional<Culprit>& HolderPaths::best_cut_of_dead(uint32_t pattern, bool leave_cycle) {
  const auto [entry, is_new] = dead_cuts_.try_emplace({pattern, leave_cycle});
  if (is_new) {
    Path path = path_of(pattern);
    if (leave_cycle && !path.steps.empty()) path.cycle_break = nullptr;
    entry->second = choose_on_dead_path(path);
  }
  return entry->second;
}

const Culprit* HolderPaths::best_cut(uint32_t node, std::span<const Culprit> earlier) {
  // After this many cuts have failed to break a cycle, the edge that leads out of it is cut.
  constexpr size_t kMostCycleBreaks = 6;
  const auto pointer_to = [](const std::optional<Culprit>& cut) { return cut ? &*cut : nullptr; };
  // Nothing above a leaked count can be cut, and what is below is only its data.
  if (simulation_.liveness.life[node] == Life::Lost) return nullptr;
  const uint32_t pattern = pattern_of_[node];
  if (patterns_[pattern].is_dead)
    return pointer_to(best_cut_of_dead(pattern, earlier.size() >= kMostCycleBreaks));

  const bool small_view = retention_.is_mostly_unused(simulation_.region.nodes[node]);
  const bool is_registered = std::ranges::any_of(earlier, [&](const Culprit& culprit) {
    return retention_.classes()[culprit.edges].is_entries();
  });
  const auto [entry, is_new] = live_cuts_.try_emplace({pattern, small_view, is_registered});
  if (is_new) {
    Path path = path_of(pattern);
    path.ends_in_small_view = small_view;
    path.is_registered = is_registered;
    entry->second = choose_on_live_path(path);
  }
  return pointer_to(entry->second);
}

std::vector<Culprit> HolderPaths::all_cuts(uint32_t node) {
  const HolderTree& tree = simulation_.tree;
  std::vector<Culprit> cuts;
  if (const uint32_t cycle = tree.cycle_of[tree.start[node]]; cycle != kNone)
    cuts = rank_cycle_breaks(retention_, simulation_.region, tree.cycles[cycle]);
  // Edges above the best cut are owners of the leaked object, and those below are its own data.
  const Culprit* best = best_cut(node, {});
  const bool is_live = !patterns_[pattern_of_[node]].is_dead;
  bool is_above = is_live;
  for (const PathStep& step : path_of(pattern_of_[node]).steps) {
    const Reason* reason = step.reason;
    if (is_live && (step.is(reasons::kOwnData) || step.is(reasons::kCapture)))
      reason = is_above ? &reasons::kOwner : &reasons::kOwnData;
    if (step.is(reasons::kEntries) && !is_above) reason = &reasons::kOwnData;
    cuts.push_back({step.id, reason, {{reason, 0, "It is on the path to the buffers."}}});
    if (best != nullptr && retention_.classes().is_in(best->edges, step.id)) is_above = false;
  }
  std::ranges::stable_sort(cuts, {}, [](const Culprit& cut) { return rank_of(cut.reason->role); });
  return cuts;
}

}  // namespace unpin
