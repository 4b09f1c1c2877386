#pragma once

#include <span>
#include <vector>

#include "analysis/region.h"
#include "graph/snapshot.h"

namespace unpin {

/// Who holds each node of a snapshot, and which nodes are roots.
class Ownership {
 public:
  struct Reference {
    NodeId holder;
    EdgeId edge;
  };

  explicit Ownership(const Snapshot& snapshot);

  /// Empty for an anchor.
  std::span<const Reference> references_to(NodeId node) const {
    return std::span(references_)
        .subspan(starts_[raw(node)], starts_[raw(node) + 1] - starts_[raw(node)]);
  }
  Rooting rooting(NodeId node) const;
  uint32_t unexplained_owners(NodeId node) const {
    const uint32_t owners = snapshot_.owners[node];
    return owners - static_cast<uint32_t>(std::min<size_t>(owners, references_to(node).size()));
  }

  /// The nodes that no root reaches by plain strong edges: the dead, the lost, and values of weak
  /// keys.
  std::vector<NodeId> possibly_dead() const;

  Region region_of(std::span<const NodeId> targets);

 private:
  NodeId living_key(EdgeId edge) const;

  const Snapshot& snapshot_;
  std::vector<uint32_t> starts_;
  std::vector<Reference> references_;
  Column<NodeId, uint32_t> index_in_region_;  // scratch, all kNone between calls
};

}  // namespace unpin
