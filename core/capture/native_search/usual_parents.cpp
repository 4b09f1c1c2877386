#include "capture/native_search/usual_parents.h"

namespace unpin::native_search {
namespace {

/// Two pointers are alike if they point at blocks of one size from one field of one C++ class.
/// Without a class, they must be in blocks of one size, under one Python class or library.
using Likeness = std::tuple<Source, uint64_t, const cpp::ClassInfo*, uint64_t, uint64_t>;

class ParentChoice {
 public:
  ParentChoice(const Snapshot& draft, const malloc::HeapMap& heap, cpp::Rtti& rtti,
               PointerSearch& search)
      : draft_(draft), heap_(heap), rtti_(rtti), search_(search) {}

  void run() {
    const std::vector<bool> leads_to_a_hit = search_.visits_that_lead_to_hits();
    std::vector<std::pair<uint32_t, Likeness>> disputed;
    for (uint32_t index = 0; index < search_.visits.size(); ++index) {
      if (!leads_to_a_hit[index]) continue;
      const Visit& visit = search_.visits[index];
      const Likeness own = likeness(visit.parent, visit.pointer, visit.start);
      ++witnesses_[own];
      if (visit.last_other != kNone) disputed.emplace_back(index, own);
    }
    bool has_moved = false;
    for (const auto& [index, own] : disputed) has_moved |= witnesses_[own] == 1 && move(index);
    if (has_moved) inherit_seeds();
  }

 private:
  uint64_t size_of(Address block) const {
    const uint32_t chunk = heap_.chunk_at(block);
    return chunk == kNone ? 0 : heap_.chunks()[chunk].size;
  }

  Likeness likeness(uint32_t from, Address pointer, Address block) const {
    const Visit& holder = search_.visits[from];
    const Seed& seed = search_.seeds[holder.seed];
    const bool is_seed = holder.parent == kNone;
    const cpp::ClassInfo* type = is_seed ? nullptr : rtti_.class_of(holder.start);
    const uint64_t field = raw(pointer) - raw(holder.start);
    if (type != nullptr) return {seed.source, 0, type, field, size_of(block)};
    // A block with no class may be a table, where the offset is only a slot.
    return {seed.source, seed.owner == NodeId::None ? seed.name : raw(draft_.class_of[seed.owner]),
            nullptr, is_seed ? field : size_of(holder.start), size_of(block)};
  }

  bool is_at_or_below(uint32_t visit, uint32_t ancestor) const {
    while (visit != kNone && visit != ancestor) visit = search_.visits[visit].parent;
    return visit == ancestor;
  }

  bool move(uint32_t index) {
    constexpr uint32_t kFewestWitnesses = 2;
    Visit& block = search_.visits[index];
    // What a seed's own words point at is no accident of a table.
    if (search_.visits[block.parent].parent == kNone) return false;
    for (uint32_t each = block.last_other; each != kNone; each = search_.others[each].previous) {
      OtherPointer& other = search_.others[each];
      const Likeness rival = likeness(other.from, other.pointer, block.start);
      const auto usual = witnesses_.find(rival);
      if (std::get<Source>(rival) != Source::Object || usual == witnesses_.end() ||
          usual->second < kFewestWitnesses || is_at_or_below(other.from, index))
        continue;
      std::swap(block.parent, other.from);
      std::swap(block.pointer, other.pointer);
      return true;
    }
    return false;
  }

  void inherit_seeds() {
    for (const uint32_t index : search_.visits_from_the_top()) {
      Visit& visit = search_.visits[index];
      if (visit.parent != kNone) visit.seed = search_.visits[visit.parent].seed;
    }
  }

  const Snapshot& draft_;
  const malloc::HeapMap& heap_;
  cpp::Rtti& rtti_;
  PointerSearch& search_;
  absl::flat_hash_map<Likeness, uint32_t> witnesses_;
};

}  // namespace

void prefer_usual_parents(const Snapshot& draft, const malloc::HeapMap& heap, cpp::Rtti& rtti,
                          PointerSearch& search) {
  ParentChoice(draft, heap, rtti, search).run();
}

}  // namespace unpin::native_search
