#pragma once

#include <span>
#include <vector>

#include "analysis/retention/region.h"
#include "base/huge_pages.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// Each node's count, held against the edges that lead to it.
struct Counting {
  explicit Counting(const Snapshot& snapshot);

  Column<NodeId, uint32_t> edges_in;  // that hold
  Column<NodeId, Rooting> rooting;
};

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
    return {references_.data<Reference>() + starts_[raw(node)],
            starts_[raw(node) + 1] - starts_[raw(node)]};
  }
  Rooting rooting(NodeId node) const { return rooting_[node]; }
  const Column<NodeId, Rooting>& rootings() const { return rooting_; }
  uint32_t unexplained_owners(NodeId node) const {
    const uint32_t owners = snapshot_.owners[node];
    return owners - static_cast<uint32_t>(std::min<size_t>(owners, references_to(node).size()));
  }

  /// The nodes that no root reaches by plain strong edges: the dead, the lost, and values of weak
  /// keys.
  const std::vector<NodeId>& possibly_dead() const { return possibly_dead_; }

  Region region_of(std::span<const NodeId> targets);

 private:
  bool counts(EdgeId edge) const {
    return snapshot_.holds(edge) && rooting_[snapshot_.target[edge]] != Rooting::Anchor;
  }
  void list_references();
  void find_possibly_dead();
  NodeId living_key(EdgeId edge) const;
  std::vector<NodeId> with_holders(std::span<const NodeId> targets);
  std::vector<Link> links_among(std::span<const NodeId> nodes) const;

  const Snapshot& snapshot_;
  std::vector<uint32_t> starts_;
  ZeroPages references_{1};
  Column<NodeId, Rooting> rooting_;
  std::vector<NodeId> possibly_dead_;
  Column<NodeId, uint32_t> index_in_region_;  // scratch, all kNone between calls
};

}  // namespace unpin
