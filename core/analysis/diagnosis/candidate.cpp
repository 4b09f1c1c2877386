#include "analysis/diagnosis/candidate.h"

#include <algorithm>
#include <set>

namespace unpin {

Suspects::Suspects(RetentionGraph& retention, const Finding& finding, const Simulation& simulation,
                   const Hindsight* hindsight)
    : retention(retention),
      snapshot(retention.snapshot()),
      finding(finding),
      simulation(simulation),
      hindsight_(hindsight) {
  const std::vector<uint32_t>& cycle_of = simulation.tree.cycle_of;
  for (const Link& link : simulation.region.links) {
    for (const EdgeClassId id : {link.edge_class, link.finer_class}) {
      if (id == EdgeClassId::None) continue;
      ClassFacts& facts = classes_[id];
      if (!facts.is_on_cycle) facts.sample = link.edge;
      facts.is_on_cycle |= cycle_of[link.from] != kNone && cycle_of[link.from] == cycle_of[link.to];
    }
  }
  if (hindsight != nullptr && finding.kind == Kind::Retained && finding.growth &&
      rises_repeatedly(finding.growth->trend)) {
    // What the last steps made may still be in use, or in a small cache too.
    const Ages& ages = hindsight->ages;
    for (const uint32_t newest : {(ages.steps() + 1) / 2, ages.steps()}) {
      if (!leaked_.empty()) break;
      std::ranges::copy_if(finding.targets, std::back_inserter(leaked_), [&](NodeId node) {
        return ages.birth(snapshot, node) != 0 && ages.birth(snapshot, node) <= newest;
      });
    }
    if (!leaked_.empty()) count_gains(hindsight->ages);
  }
  if (leaked_.empty()) leaked_ = finding.targets;
}

/// Also notes the variables of `node` that extend a chain.
std::map<EdgeClassId, std::set<uint32_t>> Suspects::births_of_entries(const Ages& ages,
                                                                      uint32_t node) {
  const Region& region = simulation.region;
  std::map<EdgeClassId, std::set<uint32_t>> births;
  for (const uint32_t index : region.out[node]) {
    const Link& link = region.links[index];
    // A weak container grows because something else keeps its entries.
    if (link.edge_class == EdgeClassId::None || simulation.liveness.holds[index] != Hold::Strong)
      continue;
    for (const EdgeClassId id : {link.edge_class, link.finer_class}) {
      if (id == EdgeClassId::None) continue;
      if (!retention.classes()[id].is_entries()) {
        classes_[id].extends_chain |= ages.extends_chain(snapshot, link.edge);
      } else if (const uint32_t birth = ages.birth(snapshot, region.nodes[link.to]); birth != 0) {
        births[id].insert(birth);
      }
    }
  }
  return births;
}

void Suspects::count_gains(const Ages& ages) {
  steps_ = ages.steps();
  const Region& region = simulation.region;
  for (uint32_t node = 0; node < region.size(); ++node) {
    for (const auto& [id, steps] : births_of_entries(ages, node)) {
      for (const EdgeClassId half : {id, retention.classes()[id].sibling}) {
        if (half == EdgeClassId::None) continue;
        uint32_t& most = classes_[half].steps_with_gains;
        most = std::max(most, static_cast<uint32_t>(steps.size()));
      }
    }
  }
  for (const auto& [id, facts] : classes_) {
    for (EdgeClassId above = retention.classes()[id].parent;
         above != EdgeClassId::None && gains_entries(id);
         above = retention.classes()[above].parent) {
      if (const auto found = classes_.find(above); found != classes_.end())
        found->second.holds_gains = true;
    }
  }
}

const ClassFacts& Suspects::facts(EdgeClassId id) const {
  static constexpr ClassFacts kNothing;
  const auto found = classes_.find(id);
  return found == classes_.end() ? kNothing : found->second;
}

bool Suspects::gains_entries(EdgeClassId id) const {
  // The entries of one step may only have replaced those of the step before.
  return steps_ != 0 && facts(id).steps_with_gains >= std::min(2U, steps_);
}

bool Suspects::carries_growth(EdgeClassId id) const {
  return gains_entries(id) || facts(id).extends_chain || facts(id).holds_gains;
}

const std::optional<Observation>& Suspects::observation(EdgeClassId id) {
  const auto [entry, is_new] = observations_.try_emplace(id);
  if (!is_new) return entry->second;
  entry->second = observe(retention, simulation.region, id);
  if (!entry->second && hindsight_ != nullptr) {
    // The collector may have freed the instances that the watched step made.
    const auto earlier = hindsight_->observations.find(retention.classes()[id].identity);
    if (earlier != hindsight_->observations.end()) entry->second = earlier->second;
  }
  return entry->second;
}

}  // namespace unpin
