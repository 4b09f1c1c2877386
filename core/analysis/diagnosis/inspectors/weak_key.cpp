#include "analysis/diagnosis/inspector.h"

// The entry of a weak-keyed mapping never expires while its value leads back to its key.
namespace unpin::inspectors {
namespace {

/// The last edge that can be cut on the path from the value to the key.
EdgeClassId last_edge_to_key(const PathLink& at) {
  constexpr int kMostHops = 64;
  const HolderTree& tree = at.simulation.tree;
  uint32_t node = at.link.key;
  for (int hops = 0; hops < kMostHops && node != at.link.to && tree.via[node] != kNone; ++hops) {
    const EdgeClassId id = at.class_into(node);
    if (id != EdgeClassId::None && at.retention.classes()[id].cuttable &&
        !at.retention.classes()[id].part)
      return id;
    node = tree.parent[node];
  }
  return at.link.edge_class;
}

std::optional<Culprit> weak_entry(const PathLink& at) {
  const Simulation& simulation = at.simulation;
  if (simulation.liveness.holds[simulation.tree.via[at.node]] != Hold::WhileKeyLives)
    return std::nullopt;
  // While something else keeps the key alive, the value is just more of the key's data.
  if (simulation.tree.parent[at.node] == at.link.key)
    return Culprit{at.link.edge_class, &reasons::kOwnData};
  if (simulation.liveness.life[at.node] != Life::Reachable) return std::nullopt;
  return Culprit{last_edge_to_key(at), &reasons::kValueHoldsKey};
}

}  // namespace

const Inspector kWeakKey{.on_link = weak_entry};

}  // namespace unpin::inspectors
