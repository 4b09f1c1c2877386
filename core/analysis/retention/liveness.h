#pragma once

#include <vector>

#include "analysis/retention/region.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// What it takes to free a node, from least to most.
enum class Life : uint8_t {
  Freed,          // reference counting alone
  Collectable,    // gc.collect()
  Uncollectable,  // unreachable, yet the collector leaves it
  Lost,           // only a leaked count keeps it
  Reachable,
};

/// Whether it is gone once the collector has run.
constexpr bool is_collectable(Life life) {
  return life == Life::Freed || life == Life::Collectable;
}
/// Whether a root or a leaked count leads to it.
constexpr bool is_rooted(Life life) { return life == Life::Lost || life == Life::Reachable; }

enum class Hold : uint8_t { Cut, Strong, WhileKeyLives };

struct Liveness {
  std::vector<Hold> holds;  // for each link
  std::vector<Life> life;   // for each node
};

/// How each link holds in the snapshot as it is.
std::vector<Hold> holds_as_captured(const Snapshot& snapshot, const Region& region);

/// Replays reference counting, then the collector, with the links holding as given.
Liveness replay(const Snapshot& snapshot, const Region& region, std::vector<Hold> holds);

}  // namespace unpin
