#include "analysis/retention/region.h"

#include "base/huge_pages.h"

namespace unpin {

void Region::build_indexes() {
  const auto links_by = [&](uint32_t Link::* end) {
    return Buckets(size(), links.size(), [&](uint32_t link) { return links[link].*end; });
  };
  out = links_by(&Link::from);
  in = links_by(&Link::to);
  keyed = links_by(&Link::key);
  if (size() < kSpan || raw(nodes.back()) / kSpan > size()) return;
  for (uint32_t index = 0; index < size(); ++index) {
    while (first_of_span.size() <= raw(nodes[index]) / kSpan) first_of_span.push_back(index);
  }
  first_of_span.push_back(size());
}

/// Ascending, and marked in `index_in_part_`. It adds the number of links into them to `links`.
std::vector<uint32_t> RegionParts::with_holders(std::span<const NodeId> targets, size_t& links) {
  constexpr size_t kUsualSize = 32;
  std::vector<uint32_t> members;
  members.reserve(std::max(targets.size(), kUsualSize));
  const auto include = [&](uint32_t node) {
    if (node == kNone || index_in_part_[node] != kNone) return;
    index_in_part_[node] = 0;
    members.push_back(node);
  };
  for (const NodeId target : targets) {
    const uint32_t node = whole_.index_of(target);
    if (node < whole_.size() && whole_.nodes[node] == target) include(node);
  }
  for (size_t next = 0; next < members.size();) {
    constexpr size_t kAhead = 4;
    if (next + kAhead < members.size()) {
      for (const uint32_t link : whole_.in[members[next + kAhead]])
        __builtin_prefetch(&whole_.links[link]);
    }
    for (const uint32_t link : whole_.in[members[next++]]) {
      ++links;
      include(whole_.links[link].from);
      include(whole_.links[link].key);
    }
  }
  if (members.size() < whole_.size() / kSortingCost) {
    std::ranges::sort(members);
    return members;
  }
  members.clear();
  for (uint32_t node = 0; node < whole_.size(); ++node) {
    if (index_in_part_[node] != kNone) members.push_back(node);
  }
  return members;
}

Region RegionParts::around(std::span<const NodeId> targets) {
  size_t links = 0;
  const std::vector<uint32_t> members = with_holders(targets, links);
  Region part;
  reserve_in_huge_pages(part.nodes, members.size());
  part.rooting.reserve(members.size());
  for (const uint32_t node : members) {
    index_in_part_[node] = part.size();
    part.nodes.push_back(whole_.nodes[node]);
    part.rooting.push_back(whole_.rooting[node]);
  }
  reserve_in_huge_pages(part.links, links);
  const auto add = [&](Link link) {
    link.from = index_in_part_[link.from];
    link.to = index_in_part_[link.to];
    if (link.key != kNone) link.key = index_in_part_[link.key];
    part.links.push_back(link);
  };
  if (links < whole_.links.size() / kSortingCost) {
    for (const uint32_t node : members) {
      for (const uint32_t link : whole_.in[node]) add(whole_.links[link]);
    }
    std::ranges::sort(part.links, {}, &Link::edge);
  } else {
    for (const Link& link : whole_.links) {
      if (index_in_part_[link.to] != kNone) add(link);
    }
  }
  for (const uint32_t node : members) index_in_part_[node] = kNone;
  part.build_indexes();
  return part;
}

}  // namespace unpin
