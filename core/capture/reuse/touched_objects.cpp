#include "capture/reuse/touched_objects.h"

#include "base/parallel.h"
#include "capture/target/ranges.h"

namespace unpin::reuse {
namespace {

/// Calls `keep` for each index below `count` on all cores, and lists those that it keeps.
template <typename Keep>
std::vector<uint32_t> indices_where(size_t count, Keep keep) {
  constexpr size_t kShares = 16;
  std::array<std::vector<uint32_t>, kShares> shares;
  in_parallel(kShares, [&](size_t share) {
    for (size_t index = count * share / kShares; index < count * (share + 1) / kShares; ++index) {
      if (keep(static_cast<uint32_t>(index))) shares[share].push_back(static_cast<uint32_t>(index));
    }
  });
  std::vector<uint32_t> all;
  for (const std::vector<uint32_t>& share : shares)
    all.insert(all.end(), share.begin(), share.end());
  return all;
}

std::vector<NodeId> touched_nodes(const Snapshot& snapshot, const MemoryUses& uses,
                                  const ChangedWords& words, const ChangedBlocks& earlier) {
  // An object or a part starts near the start of its block, and a static object near its fields.
  GranuleTable<const void> is_near;
  for (const ChangedBlock& block : earlier.blocks) {
    is_near.set(block.range.start, &block);
    is_near.set(block.range.start + kGranule, &block);
  }
  for (const Address& word : words.in_variables) {
    is_near.set(word, &word);
    is_near.set(word - kGranule, &word);
  }
  std::vector<NodeId> nodes;
  const auto is_touched = [&](uint32_t index) {
    const Address address = snapshot.address[NodeId{index}];
    if (is_near.find(address) == nullptr) return false;
    const auto word = std::ranges::lower_bound(words.in_variables, address);
    return holding(earlier.blocks, address) != nullptr ||
           (word != words.in_variables.end() && *word < address + snapshot.size[NodeId{index}]);
  };
  std::ranges::transform(indices_where(snapshot.node_count(), is_touched),
                         std::back_inserter(nodes), [](uint32_t index) { return NodeId{index}; });
  const auto is_touched_part = [&](uint32_t index) {
    const Address part = uses.claims[index].block;
    return is_near.find(part) != nullptr && holding(earlier.blocks, part) != nullptr;
  };
  std::ranges::transform(indices_where(uses.claims.size(), is_touched_part),
                         std::back_inserter(nodes),
                         [&](uint32_t index) { return uses.claims[index].owner; });
  return nodes;
}

/// Code, classes and modules are described only by their addresses.
bool can_be_replaced(Shape shape) {
  return shape != Shape::Code && shape != Shape::Class && shape != Shape::Module;
}

}  // namespace

TouchedObjects::TouchedObjects(const Snapshot& snapshot, const MemoryUses& uses,
                               const ChangedWords& words, const Moment& earlier) {
  absl::flat_hash_map<NodeId, uint32_t> edges_from_outside;
  std::vector<bool> is_touched(snapshot.node_count());
  for (const NodeId node : touched_nodes(snapshot, uses, words, earlier.changed)) {
    is_touched[raw(node)] = true;
    edges_from_outside[node] = 0;
  }
  for (const NodeId root : uses.roots) {
    is_touched[raw(root)] = false;
    edges_from_outside.erase(root);
  }
  const auto leads_in = [&](uint32_t edge) -> bool {
    if (!is_touched[raw(snapshot.target[EdgeId{edge}])]) return false;
    // A scanned word that the counts have no room for may well be stale.
    return snapshot.holds(EdgeId{edge}) ||
           !snapshot.label(EdgeId{edge}).flags.has(LabelFlag::Inferred);
  };
  for (const uint32_t edge : indices_where(snapshot.target.size(), leads_in))
    ++edges_from_outside[snapshot.target[EdgeId{edge}]];
  const auto discount_edges_of = [&](NodeId holder) {
    for (const EdgeId edge : snapshot.edges(holder)) {
      if (leads_in(raw(edge))) --edges_from_outside.at(snapshot.target[edge]);
    }
  };
  for (const NodeId root : uses.roots) discount_edges_of(root);
  for (const auto& [node, edges] : edges_from_outside) discount_edges_of(node);

  for (const auto& [node, edges] : edges_from_outside) {
    const Address address = snapshot.address[node];
    all.insert(address);
    if (earlier.cached.are_all_that_holds(address)) continue;
    if (edges != 0 || uses.wanted.contains(address) || snapshot.has(node, NodeFlag::Root) ||
        !can_be_replaced(snapshot.shape(node)))
      pinned.push_back(address);
  }
  std::ranges::sort(pinned);
}

}  // namespace unpin::reuse
