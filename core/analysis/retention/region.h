#pragma once

#include <algorithm>
#include <vector>

#include "analysis/retention/digraph.h"
#include "snapshot/model.h"

namespace unpin {

enum class EdgeClassId : uint32_t { None = kNone };

enum class Rooting : uint8_t {
  None,
  Anchor,       // alive by itself; edges into it do not matter
  Unexplained,  // its count and its edges disagree, so something unseen may hold it
  Lost,         // its count is too high, and nothing in the process holds the rest
};

/// Whether some of a node's references come from outside the graph.
constexpr bool has_unseen_owner(Rooting rooting) {
  return rooting == Rooting::Unexplained || rooting == Rooting::Lost;
}

/// An edge that holds, between two nodes of a Region.
struct Link {
  uint32_t from;
  uint32_t to;
  EdgeId edge;
  uint32_t key = kNone;  // the object that the entry is keyed by, if it has a life of its own
  EdgeClassId edge_class = EdgeClassId::None;
  EdgeClassId finer_class = EdgeClassId::None;  // few have one; see finer_classes.cpp
};

/// Some nodes with everything that holds them, directly or not, under small indices. Whether they
/// live depends on nothing outside it, so a cut can be tested here at little cost.
struct Region {
  std::vector<NodeId> nodes;  // ascending
  std::vector<Rooting> rooting;
  std::vector<Link> links;  // by edge
  Buckets out;
  Buckets in;
  Buckets keyed;  // the links whose key a node is

  uint32_t size() const { return static_cast<uint32_t>(nodes.size()); }
  uint32_t index_of(NodeId node) const {
    return static_cast<uint32_t>(std::ranges::lower_bound(nodes, node) - nodes.begin());
  }
};

}  // namespace unpin
