#include <absl/container/flat_hash_set.h>

#include "analysis/diagnosis/inspector.h"

// Many children point at one parent, and seldom the other way round.
namespace unpin::inspectors {
namespace {

std::optional<Evidence> many_to_one(const CycleEdges& at) {
  absl::flat_hash_set<NodeId> targets;
  for (const CycleEdges::Ends& ends : at.instances) targets.insert(ends.target);
  if (targets.size() == at.instances.size()) return std::nullopt;
  return Evidence{.weight = 4, .sentence = "Several holders point at the same object."};
}

}  // namespace

const Inspector kSharedTarget{.on_cycle = many_to_one};

}  // namespace unpin::inspectors
