#include "analysis/diagnosis/inspector.h"
#include "snapshot/queries.h"

// An owner is usually made before the things that it owns.
namespace unpin::inspectors {
namespace {

std::optional<Evidence> points_at_elder(const CycleEdges& at) {
  const size_t to_older = std::ranges::count_if(at.instances, [](const CycleEdges::Ends& ends) {
    return discovery_order(ends.target) <= discovery_order(ends.holder);
  });
  if (2 * to_older <= at.instances.size()) return std::nullopt;
  const bool is_itself = at.instances.front().holder == at.target();
  return Evidence{.weight = 1,
                  .sentence = is_itself ? "It points at its own holder."
                                        : "Its target is older than its holder."};
}

}  // namespace

const Inspector kOlderTarget{.on_cycle = points_at_elder};

}  // namespace unpin::inspectors
