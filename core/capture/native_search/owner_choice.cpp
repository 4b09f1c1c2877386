#include "capture/native_search/owner_choice.h"

#include <map>

#include "capture/native_search/corroboration.h"
#include "snapshot/queries.h"

namespace unpin::native_search {
namespace {

/// How likely a pointer is to be an owner, among those of one Source.
enum class Standing : uint8_t {
  Lender,
  Corroborated,
  InVector,
  ActiveThread,
  Usual,
  Doubtful,
  SavedStack
};
using HitRank = std::pair<Source, Standing>;

/// A runtime's objects are made at every step, in blocks that old pointers still name. So a thread
/// that is at work on several is believed before loose pointers, and a dead object after the
/// libraries.
std::map<HitRank, std::vector<Hit>> rank_hits(const Snapshot& draft,
                                              const Column<NodeId, uint8_t>& rooted,
                                              const Column<NodeId, uint32_t>& missing,
                                              const PointerSearch& search) {
  using enum Standing;
  constexpr uint32_t kFewestOfActiveThread = 4;
  const auto is_short_lived = [&](const Hit& hit) {
    const Shape shape = draft.shape(hit.target);
    return shape == Shape::Tensor || shape == Shape::Storage || shape == Shape::Backward;
  };
  absl::flat_hash_map<uint32_t, uint32_t> in_reach;
  for (const Hit& hit : search.hits)
    in_reach[search.visits[hit.visit].seed] += uint32_t{is_short_lived(hit)};
  // Behind its state, a greenlet keeps a copy of its C stack, where most pointers are borrowed.
  const Instances greenlets(draft, {{"greenlet", "greenlet"}});
  const auto is_on_a_saved_stack = [&](const Hit& hit) {
    const Visit& visit = search.visits[hit.visit];
    const NodeId owner = search.seeds[visit.seed].owner;
    return owner != NodeId::None && greenlets.contains(owner) && visit.parent != kNone &&
           search.visits[visit.parent].parent != kNone;
  };
  const auto rank_of = [&](const Hit& hit) -> HitRank {
    const uint32_t index = search.visits[hit.visit].seed;
    const Seed& seed = search.seeds[index];
    if (!hit.is_exact) return {Source::Borrower, Doubtful};
    if (!is_short_lived(hit)) return {seed.source, Usual};
    if (seed.source == Source::Stack && in_reach[index] >= kFewestOfActiveThread)
      return {Source::Object, ActiveThread};
    if (seed.source != Source::Object) return {seed.source, Usual};
    // A buffer that borrows its memory is known to keep the lender, and so is a DLPack capsule.
    const bool is_borrower = draft.shape(seed.owner) == Shape::Storage ||
                             draft.strings[draft.type(seed.owner).name] == "PyCapsule";
    if (is_borrower && draft.shape(hit.target) == Shape::Tensor) return {Source::Object, Lender};
    if (search.visits[hit.visit].is_vector) return {Source::Object, InVector};
    if (rooted[seed.owner] != 0) return {Source::Object, Usual};
    return {Source::Library, Doubtful};
  };
  std::map<HitRank, std::vector<Hit>> by_rank;
  const std::vector<bool> corroborated = corroborate(draft, search, missing);
  for (size_t index = 0; index < search.hits.size(); ++index) {
    HitRank rank = rank_of(search.hits[index]);
    if (corroborated[index]) rank = std::min(rank, HitRank{Source::Object, Corroborated});
    if (is_on_a_saved_stack(search.hits[index])) rank = {Source::Borrower, SavedStack};
    by_rank[rank].push_back(search.hits[index]);
  }
  return by_rank;
}

/// Whether a report would differ by which of two seeds is the holder. It would not for instances
/// of one class, or for two dead objects.
bool are_rivals(const Snapshot& draft, const Column<NodeId, uint8_t>& rooted, const Seed& one,
                const Seed& other) {
  if (one.owner == NodeId::None || other.owner == NodeId::None)
    return one.source == Source::Library && one.name != other.name;
  return draft.class_of[one.owner] != draft.class_of[other.owner] &&
         (rooted[one.owner] != 0 || rooted[other.owner] != 0);
}

}  // namespace

std::vector<Owner> choose_owners(const Snapshot& draft, const Column<NodeId, uint8_t>& rooted,
                                 const Column<NodeId, uint32_t>& missing,
                                 const PointerSearch& search) {
  const auto seed_of = [&](const Hit& hit) -> const Seed& {
    return search.seeds[search.visits[hit.visit].seed];
  };
  std::vector<Owner> owners;
  absl::flat_hash_map<NodeId, uint32_t> taken;
  for (const auto& [rank, hits] : rank_hits(draft, rooted, missing, search)) {
    absl::flat_hash_map<NodeId, size_t> latest;  // of this rank, as an index into `owners`
    for (const Hit& hit : hits) {
      if (uint32_t& count = taken[hit.target]; count < missing[hit.target]) {
        ++count;
        latest[hit.target] = owners.size();
        owners.push_back({hit});
      } else if (const auto chosen = latest.find(hit.target);
                 chosen != latest.end() && rank.second >= Standing::Usual) {
        Owner& owner = owners[chosen->second];
        owner.is_tied |= owner.hit.distance == hit.distance &&
                         are_rivals(draft, rooted, seed_of(owner.hit), seed_of(hit));
      }
    }
  }
  return owners;
}

}  // namespace unpin::native_search
