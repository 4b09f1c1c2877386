#include "analysis/diagnosis/inspector.h"

// A bound method holds its object, so storing it on that object makes a cycle.
namespace unpin::inspectors {
namespace {

constexpr Reason kBoundToHolder = known_shape("bound callable", EditKind::WeakenCallable);

std::optional<Evidence> callable_on_cycle(const CycleEdges& at) {
  const Shape shape = at.target_shape();
  if (shape != Shape::Method && shape != Shape::Partial && shape != Shape::Cache)
    return std::nullopt;
  return Evidence{&kBoundToHolder, kSureOnCycle,
                  "It holds a callable that leads back to its holder."};
}

}  // namespace

const Inspector kBoundCallable{.on_cycle = callable_on_cycle};

}  // namespace unpin::inspectors
