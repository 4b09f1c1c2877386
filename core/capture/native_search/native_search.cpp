#include "capture/native_search/native_search.h"

#include "base/parallel.h"
#include "base/text.h"
#include "capture/native_search/corroboration.h"
#include "capture/native_search/lost_patterns.h"
#include "capture/native_search/native_holders.h"
#include "capture/native_search/owner_choice.h"
#include "capture/native_search/unreached_objects.h"
#include "capture/native_search/usual_parents.h"
#include "capture/python/borrowed.h"
#include "capture/target/ranges.h"
#include "snapshot/reach.h"

namespace unpin::native_search {
namespace {

using Wanted = absl::flat_hash_map<Address, NodeId>;

/// For each node, the owners that it states and no edge accounts for.
Column<NodeId, uint32_t> unexplained_owners(const Snapshot& draft,
                                            Column<NodeId, uint32_t> edges_in) {
  for (const NodeId node : draft.nodes())
    edges_in[node] = draft.owners[node] - std::min(draft.owners[node], edges_in[node]);
  return edges_in;
}

Wanted addresses_to_find(python::Walker& walker, const malloc::HeapMap& heap,
                         Column<NodeId, uint32_t>& missing) {
  Snapshot& draft = walker.draft();
  Wanted wanted;
  for (const NodeId node : draft.nodes()) {
    if (missing[node] == 0) continue;
    // An object in a library's own data, such as None, is never freed.
    draft.flags[node].set(NodeFlag::Root, heap.library_at(draft.address[node]) != nullptr);
    if (draft.has(node, NodeFlag::Root)) {
      missing[node] = 0;
    } else {
      wanted.emplace(draft.address[node], node);
      // C code often keeps a string for the sake of its characters, and points only at those.
      if (draft.shape(node) == Shape::Text)
        wanted.emplace(
            walker.values().body(draft.address[node]) + walker.layout().string.ascii_data, node);
      if (draft.shape(node) == Shape::Bytes)
        wanted.emplace(walker.values().body(draft.address[node]) + python::abi::kBytesData, node);
    }
  }
  for (const auto& [address, node] : walker.aliases()) {
    if (missing[node] != 0) wanted.emplace(address, node);
  }
  return wanted;
}

/// The words of a seed include those that its owner's reader has already made edges of.
bool is_already_an_edge(const Snapshot& draft, const PointerSearch& search, const Hit& hit) {
  const Visit& visit = search.visits[hit.visit];
  const Seed& seed = search.seeds[visit.seed];
  if (seed.owner == NodeId::None) return false;
  if (seed.owner == hit.target) return true;
  if (seed.source != Source::Borrower && visit.parent != kNone) return false;
  for (const EdgeId edge : draft.edges(seed.owner)) {
    if (draft.target[edge] == hit.target) return true;
  }
  return false;
}

/// The nodes that a C object's field points at, though that field was judged to be borrowed. Some
/// instances of a class may own what others borrow, so their counts are not known to have leaked.
absl::flat_hash_set<NodeId> behind_borrowed_fields(const Snapshot& draft,
                                                   const PointerSearch& search) {
  absl::flat_hash_set<NodeId> nodes;
  for (const Hit& hit : search.hits) {
    const Visit& visit = search.visits[hit.visit];
    const NodeId owner = search.seeds[visit.seed].owner;
    if (owner == NodeId::None || visit.parent != kNone || draft.shape(owner) != Shape::Object)
      continue;
    for (const EdgeId edge : draft.edges(owner)) {
      if (draft.target[edge] == hit.target && !draft.holds(edge) &&
          draft.label(edge).flags.has(LabelFlag::Inferred))
        nodes.insert(hit.target);
    }
  }
  return nodes;
}

Column<NodeId, uint8_t> reached_from_roots(const Snapshot& draft) {
  return reached_from(draft, Strength::WhileKeyLives,
                      [&](NodeId node) { return draft.has(node, NodeFlag::Root); });
}

/// Drops the pointers that are probably stale, because their targets are like several objects that
/// nothing points at. Off a stack, that takes a lone pointer in a block, and a buffer of equal
/// size.
void drop_stale_hits(const Snapshot& draft, LostPatterns& patterns,
                     const Column<NodeId, uint32_t>& missing, PointerSearch& search) {
  const std::vector<bool> corroborated = corroborate(draft, search, missing);
  const auto source_of = [&](size_t index) {
    return search.seeds[search.visits[search.hits[index].visit].seed].source;
  };
  const auto is_doubtful = [&](size_t index) {
    const Visit& visit = search.visits[search.hits[index].visit];
    // The elements of a library's own vectors have unset bytes too, as a std::function does.
    const bool is_in_a_vector = visit.is_vector && source_of(index) == Source::Object;
    return source_of(index) == Source::Stack ||
           (visit.parent != kNone && !is_in_a_vector && !corroborated[index]);
  };
  absl::flat_hash_map<NodeId, bool> has_sound_hit;
  for (size_t index = 0; index < search.hits.size(); ++index)
    has_sound_hit[search.hits[index].target] |= !is_doubtful(index);
  for (const auto& [node, is_sound] : has_sound_hit) {
    if (!is_sound) patterns.add_doubtful(node);
  }
  std::vector<Hit> kept;
  for (size_t index = 0; index < search.hits.size(); ++index) {
    const Hit& hit = search.hits[index];
    const bool is_stale = source_of(index) == Source::Stack
                              ? patterns.matches(hit.target)
                              : is_doubtful(index) && patterns.matches_with_size(hit.target);
    if (!is_stale) kept.push_back(hit);
  }
  search.hits = std::move(kept);
}

/// The slots of running frames that may lie above the top of their stack, and are all that holds an
/// object.
std::vector<EdgeId> doubtful_slots(const Snapshot& draft) {
  std::vector<EdgeId> slots;
  for (const NodeId node : draft.nodes()) {
    if (draft.shape(node) != Shape::Frame) continue;
    for (const EdgeId edge : draft.edges(node)) {
      if (draft.label(edge).flags.has(LabelFlag::Inferred) && draft.holds(edge) &&
          draft.owners[draft.target[edge]] == 1)
        slots.push_back(edge);
    }
  }
  return slots;
}

/// Treats a stack slot, native or Python's, as stale if it points at an object that matches the
/// pattern of those that nothing points at. Returns whether that weakened an edge.
bool discount_stale_slots(python::Walker& walker, PointerSearch& search, Wanted& wanted,
                          Column<NodeId, uint32_t>& missing) {
  const Snapshot& draft = walker.draft();
  absl::flat_hash_set<NodeId> seen;
  for (const Hit& hit : search.hits) {
    if (!is_already_an_edge(draft, search, hit)) seen.insert(hit.target);
  }
  LostPatterns patterns(draft);
  for (const auto& [address, node] : wanted) {
    if (seen.insert(node).second) patterns.add_lost(node);
  }
  if (!patterns.has_lost()) return false;
  const std::vector<EdgeId> slots = doubtful_slots(draft);
  for (const EdgeId slot : slots) patterns.add_doubtful(draft.target[slot]);
  drop_stale_hits(draft, patterns, missing, search);
  bool weakened = false;
  for (const EdgeId slot : slots) {
    const NodeId target = draft.target[slot];
    if (!patterns.matches(target)) continue;
    walker.builder().weaken(slot);
    ++missing[target];
    wanted.emplace(draft.address[target], target);
    weakened = true;
  }
  return weakened;
}

/// Why finding no pointer to an object does not show that there is none.
std::optional<std::string_view> why_inconclusive(const Conditions& conditions,
                                                 const malloc::HeapMap& heap) {
  if (conditions.has_gaps) return "Some of the process is missing";
  if (conditions.is_in_a_collection) return "The collector was at work";
  if (conditions.threads.empty()) return "The threads' registers could not be read";
  if (!heap.is_complete()) return "Some native memory was too large to search";
  return std::nullopt;
}

std::vector<AddressRange> ranges_of_buffers(python::Walker& walker) {
  std::vector<AddressRange> ranges;
  for (const Buffer& buffer : walker.draft().buffers)
    ranges.push_back({buffer.data, buffer.data + buffer.bytes});
  for (const auto& [lent, lender] : walker.loans())
    ranges.push_back({lent.data, lent.data + lent.bytes});
  return ranges;
}

}  // namespace

NativeMemory explain_reference_counts(python::Walker& walker, cpp::Rtti& rtti,
                                      std::span<const SoughtClass> sought,
                                      std::vector<AddressRange> frame_chunks,
                                      const Conditions& conditions, const OtherWork& other_work,
                                      Progress& progress) {
  Snapshot& draft = walker.draft();
  std::vector<AddressRange> ignored = ranges_of_buffers(walker);
  ignored.insert(ignored.end(), frame_chunks.begin(), frame_chunks.end());
  NativeMemory native{std::make_unique<malloc::HeapMap>(walker.memory(), walker.layout().pool_size,
                                                        std::move(ignored), progress)};
  const malloc::HeapMap& heap = *native.heap;
  add_unreached_objects(walker, rtti, heap, sought,
                        conditions.is_in_a_collection || conditions.has_gaps, progress);
  walker.read_all(progress);
  if (walker.memory().failure()) return native;

  Column<NodeId, uint32_t> missing =
      unexplained_owners(draft, python::weaken_borrowed_pointers(walker.builder()));
  Wanted& wanted = native.wanted = addresses_to_find(walker, heap, missing);
  NonOwners non_owners(walker, heap);
  const std::vector<AddressRange> buffers = united(ranges_of_buffers(walker));
  if (other_work.before_search) other_work.before_search(total_unsearched(walker, heap, buffers));
  PointerSearch& search = native.search;
  Column<NodeId, uint8_t> rooted;
  side_by_side(
      progress,
      [&] {
        rooted = reached_from_roots(draft);
        other_work.during_search();
      },
      [&](Progress& own) { search.run(walker, heap, non_owners, conditions.threads, wanted, own); },
      "searching native memory", walker.memory().is_copied() ? thread_count() : 1);
  prefer_usual_parents(draft, heap, rtti, search);
  const std::optional<std::string_view> doubt = why_inconclusive(conditions, heap);
  if (!doubt && discount_stale_slots(walker, search, wanted, missing))
    rooted = reached_from_roots(draft);
  const absl::flat_hash_set<NodeId> maybe_owned = behind_borrowed_fields(draft, search);
  std::erase_if(search.hits,
                [&](const Hit& hit) { return is_already_an_edge(draft, search, hit); });
  PrivateRoutes routes(draft, rooted, search);
  native.charges = charge_payloads(walker, rtti, heap, search, buffers, conditions.shared_memory);
  NativeHolders holders(walker, rtti, heap, search, routes);
  for (const auto& [hit, is_tied] : choose_owners(draft, rooted, missing, search)) {
    --missing[hit.target];
    if (is_tied) {
      holders.add_unknown(hit);
    } else {
      holders.add(hit);
    }
  }
  std::move(holders).finish();

  if (doubt) {
    walker.warn(std::string(*doubt) + ", so leaked reference counts are not reported.");
    return native;
  }
  native.is_conclusive = true;
  if (heap.has_unknown_glibc()) {
    walker.warn(
        "glibc's malloc has a layout that unpin does not know, or its thread caches are turned "
        "off. Freed blocks may be taken for live ones, so native holders and leaks may be wrong.");
  }
  for (const std::string& allocator : heap.unread_allocators()) {
    walker.warn("The blocks of " + printable(allocator) +
                " could not be read, so native holders in them have no names, and leaked "
                "reference counts may be missed.");
  }
  for (const auto& [address, node] : wanted) {
    // Under an unknown allocator, what looks like an object may be the remains of one.
    const bool is_allocated = heap.chunk_at(address) != kNone || heap.pooled_at(address);
    draft.flags[node].set(NodeFlag::Lost,
                          missing[node] != 0 && is_allocated && !maybe_owned.contains(node));
  }
  return native;
}

}  // namespace unpin::native_search
