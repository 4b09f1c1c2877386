#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/huge_pages.h"
#include "base/ids.h"

// Graph algorithms over plain indices. None recurses: a path can be as long as the heap is large.
namespace unpin {

/// The numbers from 0 to `count`, sorted into groups; the order within a group is kept.
class Buckets {
 public:
  Buckets() = default;

  /// `group_of` may return kNone to leave a number out.
  template <typename GroupOf>
  Buckets(size_t groups, size_t count, GroupOf group_of) {
    fill_in_huge_pages(starts_, groups + 2);
    for (uint32_t item = 0; item < count; ++item) {
      if (const uint32_t group = group_of(item); group != kNone) ++starts_[group + 2];
    }
    for (size_t group = 2; group < starts_.size(); ++group) starts_[group] += starts_[group - 1];
    fill_in_huge_pages(items_, starts_.back());
    for (uint32_t item = 0; item < count; ++item) {
      if (const uint32_t group = group_of(item); group != kNone)
        items_[starts_[group + 1]++] = item;
    }
  }

  std::span<const uint32_t> operator[](uint32_t group) const {
    return std::span(items_).subspan(starts_[group], starts_[group + 1] - starts_[group]);
  }

 private:
  std::vector<uint32_t> starts_;
  std::vector<uint32_t> items_;
};

struct Arc {
  uint32_t from;
  uint32_t to;
  uint32_t link;  // the caller's own name for it
};

/// Groups the indices of `arcs` by their source.
Buckets arcs_by_source(size_t nodes, std::span<const Arc> arcs);

/// The strongly connected component of each node.
std::vector<uint32_t> strong_components(size_t nodes, std::span<const Arc> arcs);

/// The arcs of a shortest path from any source to `goal`; empty if `goal` is a source.
std::optional<std::vector<Arc>> shortest_path(size_t nodes, std::span<const Arc> arcs,
                                              std::span<const uint32_t> sources, uint32_t goal);

}  // namespace unpin
