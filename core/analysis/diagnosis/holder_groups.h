#pragma once

#include <span>
#include <vector>

#include "analysis/diagnosis/culprit.h"
#include "analysis/retention/retention_graph.h"

namespace unpin {

/// Nodes that the same set of edge classes keeps alive.
struct HolderGroup {
  /// Why cutting the culprits is not enough.
  enum class Rest : uint8_t {
    Nothing,
    Native,    // an unexplained reference holds them too
    Fixed,     // so does a way on which nothing can be changed
    Untested,  // they have too many holders to follow
  };

  std::vector<Culprit> culprits;  // none can be left out
  std::vector<NodeId> targets;    // ascending
  Life life = Life::Reachable;
  Rest rest = Rest::Nothing;
  ClassId native_holder = ClassId::None;  // with no culprits: the class at which the ways start
};

/// Cuts the most likely edge above each target, looks at what still holds it, and so on until it
/// is free; then groups the targets by what had to be cut.
std::vector<HolderGroup> group_by_holders(RetentionGraph& retention,
                                          std::span<const NodeId> targets);

/// How many objects of `region` a class of edges holds. A key and its value count as one.
uint64_t count_held(const RetentionGraph& retention, const Region& region, EdgeClassId id);

/// Whether every target is released by `cut`. `region` must hold them all.
bool releases(RetentionGraph& retention, const Region& region, const HolderGroup& group,
              std::span<const EdgeClassId> cut);

}  // namespace unpin
