#include "analysis/diagnosis/blame.h"

#include <absl/container/flat_hash_set.h>

#include "analysis/diagnosis/cycle_break.h"
#include "analysis/diagnosis/notebook_results.h"

namespace unpin {
namespace {

constexpr uint32_t kLiveStart = 0;
constexpr size_t kMostCycleBreaks = 6;
constexpr int kLongestWayBack = 64;

}  // namespace

Blame::Blame(RetentionGraph& retention, const Simulation& simulation)
    : retention_(retention),
      snapshot_(retention.snapshot()),
      simulation_(simulation),
      patterns_(1),
      pattern_of_(simulation.region.size(), kLiveStart) {
  const HolderTree& tree = simulation.tree;
  std::vector<uint32_t> last_step(simulation.region.size(),
                                  kNone);  // the node that its latest step led to
  // Most sources take one kind of step only.
  std::vector<uint32_t> first_counted(simulation.region.size(), kNone);
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> counted;
  const auto is_new = [&](uint32_t pattern, uint32_t source) {
    if (first_counted[source] != kNone)
      return first_counted[source] != pattern && counted.emplace(pattern, source).second;
    first_counted[source] = pattern;
    return true;
  };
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
    pattern.sources += uint32_t{is_new(pattern_of_[node], last_step[parent])};
  }
}

uint32_t Blame::start_pattern(uint32_t node) {
  if (simulation_.tree.cycle_of[node] == kNone) return kLiveStart;
  const Cycle& cycle = simulation_.tree.cycles[simulation_.tree.cycle_of[node]];
  Cut classes;
  for (const Arc& arc : cycle.arcs)
    classes.push_back(simulation_.region.links[arc.link].edge_class);
  std::ranges::sort(classes);
  classes.erase(std::unique(classes.begin(), classes.end()), classes.end());
  const auto [entry, is_new] = cycle_patterns_.try_emplace(std::move(classes), patterns_.size());
  if (is_new) {
    const std::vector<Culprit> breaks = rank_cycle_breaks(retention_, simulation_.region, cycle);
    patterns_.push_back(
        {.step = breaks.empty() ? std::nullopt : std::optional(breaks.front()), .is_dead = true});
  }
  return entry->second;
}

uint32_t Blame::extend(uint32_t pattern, Culprit step) {
  const auto [entry, is_new] =
      extensions_.try_emplace({pattern, step.edges, step.reason}, patterns_.size());
  if (!is_new) return entry->second;
  for (const uint32_t earlier : steps_of(pattern)) {
    if (patterns_[earlier].step != step) continue;
    patterns_[earlier].repeats = true;
    return entry->second = earlier;
  }
  patterns_.push_back({.parent = pattern, .step = step, .is_dead = patterns_[pattern].is_dead});
  return entry->second;
}

/// The last edge that can be cut between the value of a weak key and that key.
Culprit Blame::way_back(const Link& entry) const {
  uint32_t node = entry.key;
  for (int hops = 0;
       hops < kLongestWayBack && node != entry.to && simulation_.tree.via[node] != kNone; ++hops) {
    const EdgeClassId id = simulation_.region.links[simulation_.tree.via[node]].edge_class;
    if (id != EdgeClassId::None && retention_.classes()[id].cuttable &&
        !retention_.classes()[id].part) {
      return {id, Reason::ValueHoldsKey};
    }
    node = simulation_.tree.parent[node];
  }
  return {entry.edge_class, Reason::ValueHoldsKey};
}

/// The last edge that can be cut above a tensor that has a grad_fn, unless a graph holds it.
std::optional<Culprit> Blame::holder_of_graph(uint32_t tensor) const {
  uint32_t node = tensor;
  for (int hops = 0; hops < kLongestWayBack && simulation_.tree.via[node] != kNone; ++hops) {
    const EdgeClassId id = simulation_.region.links[simulation_.tree.via[node]].edge_class;
    if (id != EdgeClassId::None && retention_.classes()[id].cuttable) {
      // What native code keeps cannot be detached from Python.
      return retention_.classes()[id].native ? std::nullopt
                                             : std::optional(Culprit{id, Reason::KeepsGraph});
    }
    node = simulation_.tree.parent[node];
    if (snapshot_.shape(simulation_.region.nodes[node]) == Shape::Backward) break;
  }
  return std::nullopt;
}

Reason Blame::reason_for(const Link& link) const {
  const EdgeClass& edges = retention_.classes()[link.edge_class];
  if (snapshot_.shape(simulation_.region.nodes[link.to]) == Shape::Traceback)
    return Reason::Traceback;
  if (snapshot_.label(link.edge).flags.has(LabelFlag::Spent)) return Reason::SpentLocal;
  if (edges.kind == LabelKind::Capture) return Reason::Capture;
  if (edges.native && edges.name != StringId::Empty) return Reason::JitCache;
  if (edges.holder_shape == Shape::Graph && snapshot_.strings[edges.name] == kCapturedInputs)
    return Reason::TraceCapture;
  return edges.is_entries() ? Reason::Entries : Reason::OwnData;
}

bool Blame::only_its_dict_holds(const Link& entry) const {
  const Region& region = simulation_.region;
  return entry.key != kNone && region.rooting[entry.key] == Rooting::None &&
         is_self_named(snapshot_, region.nodes[entry.key]) &&
         std::ranges::all_of(region.in[entry.key],
                             [&](uint32_t link) { return region.links[link].from == entry.from; });
}

std::optional<Culprit> Blame::step_to(uint32_t node) const {
  const uint32_t index = simulation_.tree.via[node];
  const Link& link = simulation_.region.links[index];
  if (link.edge_class == EdgeClassId::None) return std::nullopt;
  if (is_grad_fn(snapshot_, link.edge)) return holder_of_graph(link.from);
  const EdgeClass& edges = retention_.classes()[link.edge_class];
  if (!edges.cuttable) return std::nullopt;
  if (edges.part) {
    const bool is_only_choice =
        patterns_[pattern_of_[simulation_.tree.parent[node]]].parent == kNone;
    return is_only_choice ? std::optional(Culprit{link.edge_class, Reason::OwnData}) : std::nullopt;
  }
  if (simulation_.liveness.holds[index] == Hold::WhileKeyLives) {
    if (simulation_.tree.parent[node] == link.key) return Culprit{link.edge_class, Reason::OwnData};
    if (simulation_.liveness.life[node] == Life::Reachable) return way_back(link);
  }
  const Reason keyed = edges.holder_shape == Shape::Cache ? Reason::CacheKey : Reason::KeyedDict;
  if (edges.kind == LabelKind::Key) return Culprit{link.edge_class, keyed};
  if (edges.is_entries() && edges.sibling != EdgeClassId::None && only_its_dict_holds(link)) {
    return Culprit{edges.sibling, keyed};
  }
  return Culprit{link.edge_class, reason_for(link)};
}

std::vector<uint32_t> Blame::steps_of(uint32_t pattern) const {
  std::vector<uint32_t> steps;
  for (; patterns_[pattern].parent != kNone; pattern = patterns_[pattern].parent)
    steps.push_back(pattern);
  std::ranges::reverse(steps);
  return steps;
}

std::optional<Culprit> Blame::judge_dead(uint32_t pattern, bool leave_cycle) {
  const std::vector<uint32_t> steps = steps_of(pattern);
  const std::optional<Culprit> cycle_break =
      patterns_[steps.empty() ? pattern : patterns_[steps.front()].parent].step;
  std::optional<Culprit> bridge;
  for (const uint32_t step : steps) {
    const Reason reason = patterns_[step].step->reason;
    if (reason == Reason::TraceCapture) return patterns_[step].step;
    if (reason == Reason::Capture) bridge = patterns_[step].step;
  }
  if ((!cycle_break || leave_cycle) && !steps.empty())
    return bridge ? bridge : patterns_[steps.front()].step;
  if (!bridge || !cycle_break) return cycle_break;
  // Capturing less is the better change when it costs nothing, or when the cycle is not the
  // user's and the closure is no part of it.
  const bool hangs_off =
      retention_.classes()[bridge->edges].scope != retention_.classes()[cycle_break->edges].scope;
  const bool cycle_is_foreign = !retention_.source_facts(cycle_break->edges).in_user_code;
  return retention_.source_facts(bridge->edges).identity_only || (cycle_is_foreign && hangs_off)
             ? bridge
             : cycle_break;
}

/// The step at which one holder becomes many instances: what is above it is long-lived. For
/// instances that one container is known to register, any other container is a registry too.
std::optional<Culprit> Blame::where_it_multiplies(std::span<const uint32_t> steps,
                                                  bool is_registered) {
  // A few owners with long histories leak by their histories.
  const auto is_long = [](uint32_t entries, uint32_t owners) {
    constexpr uint32_t kLongHistory = 16, kHistoryToOwners = 4;
    return owners <= 2 ? entries > owners
                       : entries / owners >= std::max(kLongHistory, kHistoryToOwners * owners);
  };
  std::optional<Culprit> choice;
  uint32_t owners = 0;
  for (size_t index = 0; index < steps.size(); ++index) {
    const Pattern& pattern = patterns_[steps[index]];
    const Culprit step = *pattern.step;
    const uint32_t instances =
        index + 1 < steps.size() ? patterns_[steps[index + 1]].sources : pattern.nodes;
    const SourceFacts& source = retention_.source_facts(step.edges);
    if (choice) {
      if (step.reason != Reason::Entries || !source.grows || !is_long(instances, owners)) continue;
    } else if (step.reason <= Reason::ValueHoldsKey) {
      return step;
    } else if (pattern.repeats && step.reason != Reason::Entries) {
      return Culprit{step.edges, Reason::Chain};
    } else if (step.reason != Reason::Entries || instances < 2 ||
               !(source.grows || source.may_grow || is_registered)) {
      continue;
    }
    choice = step;
    owners = instances;
  }
  return choice;
}

/// A cache of traces or of compiled code is to blame, unless a registry keeps it. Better still is
/// the capture by which a closure of the user's has brought the buffers there.
std::optional<Culprit> Blame::what_is_traced(std::span<const uint32_t> steps,
                                             std::optional<Culprit> registry) {
  std::optional<Culprit> cache;
  for (const uint32_t index : steps) {
    const Culprit step = *patterns_[index].step;
    if (!cache && step == registry) break;
    if (!cache && (step.reason == Reason::TraceCapture || step.reason == Reason::JitCache))
      cache = step;
    if (cache && step.reason == Reason::Capture && retention_.source_facts(step.edges).in_user_code)
      return step;
  }
  return cache;
}

std::optional<Culprit> Blame::judge_live(uint32_t pattern, bool small_view, bool is_registered) {
  const std::vector<uint32_t> steps = steps_of(pattern);
  if (steps.empty()) return std::nullopt;
  for (const uint32_t step : steps) {
    const Reason reason = patterns_[step].step->reason;
    if (reason == Reason::SpentLocal || reason == Reason::Traceback || reason == Reason::KeepsGraph)
      return patterns_[step].step;
    // These are no object's own data, and the shell above them cannot be dropped.
    if (keeps_notebook_results(retention_.classes()[patterns_[step].step->edges].label))
      return patterns_[step].step;
  }
  if (small_view) return Culprit{patterns_[steps.back()].step->edges, Reason::SmallView};
  const std::optional<Culprit> registry = where_it_multiplies(steps, is_registered);
  if (const std::optional<Culprit> cache = what_is_traced(steps, registry)) return cache;
  if (registry) return registry;

  // One object is held. Below the last edge that the program changes lies the object's own data.
  const EdgeClassId outermost = patterns_[steps.front()].step->edges;
  Culprit choice{outermost, retention_.classes()[outermost].kind == LabelKind::Attribute
                                ? Reason::OwnData
                                : Reason::Owner};
  for (const uint32_t index : steps) {
    const Culprit step = *patterns_[index].step;
    const SourceFacts& source = retention_.source_facts(step.edges);
    if (step.reason == Reason::Entries && source.grows) choice = step;
    if (source.reassigned) choice = {step.edges, Reason::Owner};
  }
  return choice;
}

std::optional<Culprit> Blame::first_choice(uint32_t node, std::span<const Culprit> earlier) {
  // Nothing above a leaked count can be cut, and what is below is only its data.
  if (simulation_.liveness.life[node] == Life::Lost) return std::nullopt;
  const uint32_t pattern = pattern_of_[node];
  if (patterns_[pattern].is_dead) {
    // A cycle that this many cuts have not broken is left by its way out.
    const bool leave_cycle = earlier.size() >= kMostCycleBreaks;
    const auto [entry, is_new] = dead_verdicts_.try_emplace({pattern, leave_cycle});
    if (is_new) entry->second = judge_dead(pattern, leave_cycle);
    return entry->second;
  }
  const bool small_view = retention_.is_mostly_unused(simulation_.region.nodes[node]);
  const bool is_registered = std::ranges::any_of(earlier, [&](const Culprit& culprit) {
    return retention_.classes()[culprit.edges].is_entries();
  });
  const auto [entry, is_new] = live_verdicts_.try_emplace({pattern, small_view, is_registered});
  if (is_new) entry->second = judge_live(pattern, small_view, is_registered);
  return entry->second;
}

std::vector<Culprit> Blame::choices(uint32_t node) {
  std::vector<Culprit> found;
  if (const uint32_t cycle = simulation_.tree.cycle_of[simulation_.tree.start[node]];
      cycle != kNone) {
    found = rank_cycle_breaks(retention_, simulation_.region, simulation_.tree.cycles[cycle]);
  }
  // Above the first choice are its owners; below it, the leaked object's own data.
  const std::optional<Culprit> first = first_choice(node, {});
  const bool is_live = !patterns_[pattern_of_[node]].is_dead;
  bool is_above = is_live;
  for (const uint32_t index : steps_of(pattern_of_[node])) {
    Culprit step = *patterns_[index].step;
    if (is_live && (step.reason == Reason::OwnData || step.reason == Reason::Capture)) {
      step.reason = is_above ? Reason::Owner : Reason::OwnData;
    }
    if (step.reason == Reason::Entries && !is_above) step.reason = Reason::OwnData;
    found.push_back(step);
    if (first &&
        (first->edges == step.edges || retention_.classes()[first->edges].sibling == step.edges))
      is_above = false;
  }
  return found;
}

}  // namespace unpin
