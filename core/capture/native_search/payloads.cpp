#include "capture/native_search/payloads.h"

#include <absl/hash/hash.h>

#include "capture/target/ranges.h"

namespace unpin::native_search {
namespace {

using platform::kWord;

// Less than this is left with its nearest object, though others reach it too.
constexpr uint64_t kLeastShared = uint64_t{16} << 10U;
constexpr uint64_t kLeastOfAClass = uint64_t{64} << 10U;

class PayloadCharger {
 public:
  PayloadCharger(python::Walker& walker, cpp::Rtti& rtti, const malloc::HeapMap& heap,
                 const PointerSearch& search, std::span<const AddressRange> buffers)
      : walker_(walker), rtti_(rtti), heap_(heap), search_(search), buffers_(buffers) {}

  Charges run(std::span<const AddressRange> shared_memory) && {
    charges_.parents_first = search_.visits_from_the_top();
    weigh();
    count_routes();
    fill_in_huge_pages(charges_.holders, search_.visits.size());
    for (const uint32_t visit : charges_.parents_first) {
      const NodeId node = (charges_.holders[visit] = holder_of(visit)).node;
      if (node != NodeId::None && own_bytes_[visit] != 0) charge(node, own_bytes_[visit]);
    }
    charge_mappings(shared_memory);
    walker_.builder().insert_edges(std::move(edges_));
    record();
    return std::move(charges_);
  }

 private:
  struct RouteCount {
    uint32_t disputed = 0;
    uint32_t undisputed = 0;
  };

  const Seed& seed_of(uint32_t visit) const { return search_.seeds[search_.visits[visit].seed]; }
  bool is_under_an_object(uint32_t visit) const { return seed_of(visit).source == Source::Object; }

  uint64_t outside_buffers(AddressRange range) const {
    return range.size() - total_size(parts_within(range, buffers_));
  }

  void weigh() {
    fill_in_huge_pages(own_bytes_, search_.visits.size());
    for (uint32_t chunk = 0; chunk < heap_.chunks().size(); ++chunk) {
      const uint32_t visit = search_.visit_of_chunk[chunk];
      if (visit >= search_.visits.size()) continue;
      const auto [start, size] = heap_.chunks()[chunk];
      own_bytes_[visit] = is_under_an_object(visit) ? outside_buffers({start, start + size}) : size;
    }
    reserve_in_huge_pages(charges_.bytes_below, own_bytes_.size());
    charges_.bytes_below = own_bytes_;
    for (size_t index = charges_.parents_first.size(); index-- > 0;) {
      const uint32_t visit = charges_.parents_first[index];
      if (const uint32_t parent = search_.visits[visit].parent; parent != kNone)
        charges_.bytes_below[parent] += charges_.bytes_below[visit];
    }
  }

  /// The seeds besides its own from which a block is pointed at. Stacks and weak fields are left
  /// out, since they only borrow, and so is a binding library's table of its instances.
  std::vector<const Seed*> rivals_for(uint32_t visit) const {
    std::vector<const Seed*> rivals;
    const NodeId owner = seed_of(visit).owner;
    for (uint32_t index = search_.visits[visit].last_other; index != kNone;
         index = search_.others[index].previous) {
      const OtherPointer& other = search_.others[index];
      const Seed& seed = seed_of(other.from);
      if (seed.source != Source::Stack && seed.source != Source::Borrower && seed.owner != owner &&
          walker_.memory().pointer(other.pointer + kWord) != walker_.draft().address[owner])
        rivals.push_back(&seed);
    }
    return rivals;
  }

  /// A route is an object's class and the offsets of the pointers that lead from it to a block.
  void count_routes() {
    fill_in_huge_pages(routes_, search_.visits.size());
    std::vector<uint32_t> undisputed;
    for (const uint32_t index : charges_.parents_first) {
      if (!is_under_an_object(index)) continue;
      const Visit& visit = search_.visits[index];
      if (visit.parent == kNone) {
        routes_[index] = raw(walker_.draft().class_of[seed_of(index).owner]);
        continue;
      }
      routes_[index] = absl::HashOf(routes_[visit.parent],
                                    raw(visit.pointer) - raw(search_.visits[visit.parent].start));
      if (rivals_for(index).empty()) {
        undisputed.push_back(index);
      } else {
        ++counts_[routes_[index]].disputed;
      }
    }
    for (const uint32_t index : undisputed) {
      if (const auto count = counts_.find(routes_[index]); count != counts_.end())
        ++count->second.undisputed;
    }
  }

  /// A count of owners settles it. Without one, if the same fields lead most instances to a block
  /// that is theirs alone, then the rival's pointer is a stale one.
  bool are_rivals_stale(uint32_t visit) {
    const Address start = search_.visits[visit].start;
    const Address vtable = walker_.memory().pointer(start);
    if (charges_.bytes_below[visit] >= kLeastShared && heap_.library_at(vtable) != nullptr) {
      if (const uint32_t owners = rtti_.shared_count(start); owners != 0) return owners == 1;
    }
    const RouteCount& count = counts_.at(routes_[visit]);
    return count.undisputed >= count.disputed;
  }

  BlockHolder holder_of(uint32_t visit) {
    const Seed& seed = seed_of(visit);
    if (seed.source == Source::Library) return {.library = static_cast<uint32_t>(seed.name)};
    if (seed.source != Source::Object) return {};
    const uint32_t parent = search_.visits[visit].parent;
    if (parent == kNone) return {seed.owner};
    const BlockHolder above = charges_.holders[parent];
    if (above.node == NodeId::None) return above;
    const std::vector<const Seed*> rivals = rivals_for(visit);
    if (rivals.empty() || are_rivals_stale(visit)) return above;
    std::vector<NodeId> owners{above.node};
    for (const Seed* rival : rivals) {
      if (rival->source == Source::Library) return {.library = static_cast<uint32_t>(rival->name)};
      if (rival->owner == NodeId::None) return {};
      if (!shares_.contains({rival->owner, above.node})) owners.push_back(rival->owner);
    }
    if (owners.size() == 1 || charges_.bytes_below[visit] < kLeastShared) return above;
    return {add_shared(search_.visits[visit].start, std::move(owners))};
  }

  NodeId add_shared(Address address, std::vector<NodeId> owners) {
    std::ranges::sort(owners);
    owners.erase(std::ranges::unique(owners).begin(), owners.end());
    if (shared_class_ == ClassId::None)
      shared_class_ = walker_.types().add_native(kSharedPayload, Shape::Native, {});
    SnapshotBuilder& builder = walker_.builder();
    const NodeId node = builder.add_node(address, shared_class_, owners.size());
    const LabelId label = builder.label(LabelKind::Fixed, "<native memory>",
                                        Flags(LabelFlag::Inferred).set(LabelFlag::Hidden));
    for (const NodeId owner : owners) {
      edges_.push_back({owner, node, label});
      shares_.emplace(owner, node);
    }
    return node;
  }

  void charge(NodeId node, uint64_t bytes) {
    NativePayload& payload = payloads_.try_emplace(node, NativePayload{node}).first->second;
    ++payload.blocks;
    payload.bytes += bytes;
  }

  bool is_a_plain_mapping(AddressRange range, std::span<const AddressRange> shared_memory) const {
    if (total_size(parts_within(range, shared_memory)) == range.size()) return true;
    const Mapping* mapping = holding(walker_.memory().mappings(), range.start);
    return mapping != nullptr && mapping->file.empty() && mapping->writable &&
           walker_.memory().is_mapped(range.start, range.size()) &&
           holding(heap_.heaps(), range.start) == nullptr &&
           heap_.library_at(range.start) == nullptr &&
           parts_within(range, heap_.python_arenas()).empty();
  }

  void charge_mappings(std::span<const AddressRange> shared_memory) {
    std::vector<std::pair<AddressRange, NodeId>> spans = search_.spans;
    std::ranges::sort(spans, {},
                      [](const auto& span) { return std::pair(span.first.start, span.second); });
    for (const auto& [range, node] : spans) {
      const bool is_taken =
          !charges_.mappings.empty() && range.start < charges_.mappings.back().first.end;
      if (is_taken || !is_a_plain_mapping(range, shared_memory)) continue;
      charges_.mappings.emplace_back(range, node);
      if (const uint64_t bytes = outside_buffers(range); bytes != 0) charge(node, bytes);
    }
  }

  void record() {
    Snapshot& draft = walker_.draft();
    Column<ClassId, uint64_t> by_class(draft.classes.size(), 0);
    for (const auto& [node, payload] : payloads_) by_class[draft.class_of[node]] += payload.bytes;
    for (const auto& [node, payload] : payloads_) {
      if (by_class[draft.class_of[node]] >= kLeastOfAClass) draft.payloads.push_back(payload);
    }
    std::ranges::sort(draft.payloads, {}, &NativePayload::node);
  }

  python::Walker& walker_;
  cpp::Rtti& rtti_;
  const malloc::HeapMap& heap_;
  const PointerSearch& search_;
  std::span<const AddressRange> buffers_;
  Charges charges_;
  std::vector<uint64_t> own_bytes_;
  std::vector<size_t> routes_;
  absl::flat_hash_map<size_t, RouteCount> counts_;  // of the routes with a dispute
  absl::flat_hash_map<NodeId, NativePayload> payloads_;
  absl::flat_hash_set<std::pair<NodeId, NodeId>> shares_;  // an owner, and a shared node
  std::vector<SnapshotBuilder::LateEdge> edges_;
  ClassId shared_class_ = ClassId::None;
};

}  // namespace

Charges charge_payloads(python::Walker& walker, cpp::Rtti& rtti, const malloc::HeapMap& heap,
                        const PointerSearch& search, std::span<const AddressRange> buffers,
                        std::span<const AddressRange> shared_memory) {
  return PayloadCharger(walker, rtti, heap, search, buffers).run(shared_memory);
}

}  // namespace unpin::native_search
