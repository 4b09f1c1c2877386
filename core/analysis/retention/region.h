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

  /// For each span of `kSpan` ids, the first node in it or after it. Only a dense region has this.
  std::vector<uint32_t> first_of_span;
  static constexpr uint32_t kSpan = 32;

  /// Call it once the nodes and the links are there.
  void build_indexes();

  uint32_t size() const { return static_cast<uint32_t>(nodes.size()); }
  uint32_t index_of(NodeId node) const {
    const size_t span = raw(node) / kSpan;
    const bool is_listed = span + 1 < first_of_span.size();
    const auto first = nodes.begin() + (is_listed ? first_of_span[span] : 0);
    const auto last = is_listed ? nodes.begin() + first_of_span[span + 1] : nodes.end();
    return static_cast<uint32_t>(std::lower_bound(first, last, node) - nodes.begin());
  }
};

/// Sorting a thing costs about as much as passing over this many.
inline constexpr uint32_t kSortingCost = 32;

/// Cuts smaller regions out of one, each at a cost that depends only on its own size.
class RegionParts {
 public:
  /// `whole` must outlive this.
  explicit RegionParts(const Region& whole) : whole_(whole), index_in_part_(whole.size(), kNone) {}

  /// Some nodes of the whole with all that holds them. The links keep their classes.
  Region around(std::span<const NodeId> targets);

 private:
  std::vector<uint32_t> with_holders(std::span<const NodeId> targets, size_t& links);

  const Region& whole_;
  std::vector<uint32_t> index_in_part_;  // scratch, all kNone between calls
};

}  // namespace unpin
