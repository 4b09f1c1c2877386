#include "analysis/diagnosis/inspector.h"

// A model needs its weights, so a cycle is better broken anywhere else.
namespace unpin::inspectors {
namespace {

std::optional<Evidence> part_on_cycle(const CycleEdges& at) {
  if (!at.edges.part) return std::nullopt;
  return Evidence{&reasons::kOwnData, -kSureOnCycle, "It is a part of its holder."};
}

}  // namespace

const Inspector kOwnPart{.on_cycle = part_on_cycle};

}  // namespace unpin::inspectors
