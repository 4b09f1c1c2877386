#include "analysis/diagnosis/proposals.h"

#include <algorithm>

#include "analysis/diagnosis/ranker.h"

namespace unpin {
namespace {

// Each try is a pass over the finding's region.
constexpr size_t kMostTries = 12;
constexpr size_t kMostEdges = 3;

constexpr Reason kInPlaceGraph = known_shape("in-place graph", EditKind::WriteWithoutGraph);
constexpr Reason kNativeField{"C field", Role::CycleEdge, EditKind::WeakenField, Suspicion::Never};
constexpr Reason kFinishedLocal{"finished local", Role::CycleEdge, EditKind::DropException,
                                Suspicion::Never};

class Proposer {
 public:
  explicit Proposer(Suspects& suspects)
      : suspects_(suspects),
        retention_(suspects.retention),
        classes_(retention_.classes()),
        region_(suspects.simulation.region) {}

  std::vector<Proposal> run() && {
    for (const Fix& fix : suspects_.finding.fixes) {
      Proposal proposal{.is_first_choice = proposals_.empty()};
      for (const FixEdge& edge : fix.edges)
        proposal.culprits.push_back({edge.id, edge.reason, edge.evidence});
      proposals_.push_back(std::move(proposal));
    }
    if (!proposals_.empty()) narrow_first_choice();
    if (suspects_.steps_of_growth() != 0) propose_among(gaining_containers());
    if (is_dead_cycle(suspects_.finding.kind)) propose_among(cycle_breaks());
    return std::move(proposals_);
  }

 private:
  /// Whether the cut frees what has leaked. Over steps, a few buffers may be the program's own.
  bool frees(std::span<const Culprit> culprits) const {
    constexpr uint64_t kSmallShare = 5;
    const Liveness liveness = retention_.liveness_after(region_, cut_of(culprits));
    uint64_t all = 0, kept = 0;
    for (const NodeId target : suspects_.leaked()) {
      const Buffer* buffer = suspects_.snapshot.buffer(target);
      const uint64_t weight = buffer == nullptr ? 1 : buffer->bytes + 1;
      all += weight;
      if (!is_released(retention_.life(target), liveness.life[region_.index_of(target)]))
        kept += weight;
    }
    return kept <= (suspects_.steps_of_growth() == 0 ? 0 : all / kSmallShare);
  }

  bool is_proposed(const Culprit& culprit) const {
    return std::ranges::any_of(proposals_, [&](const Proposal& known) {
      return known.culprits.size() == 1 && classes_.is_in(known.culprits[0].edges, culprit.edges);
    });
  }

  /// Each choice that is enough by itself, or else the fewest of the first that are together.
  void propose_among(std::vector<Culprit> choices) {
    choices.resize(std::min(choices.size(), kMostTries));
    bool is_one_enough = false;
    for (const Culprit& choice : choices) {
      const bool is_known = is_proposed(choice);
      if (!is_known && !frees(std::span(&choice, 1))) continue;
      if (!is_known) proposals_.push_back({.culprits = {choice}});
      is_one_enough = true;
    }
    if (is_one_enough || choices.size() < 2 || !frees(choices)) return;
    for (size_t index = choices.size(); index-- > 0;) {
      std::vector<Culprit> fewer = choices;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(index));
      if (frees(fewer)) choices = std::move(fewer);
    }
    const Cut cut = cut_of(choices);
    const bool is_known = std::ranges::any_of(proposals_, [&](const Proposal& known) {
      return std::ranges::is_permutation(cut_of(known.culprits), cut);
    });
    if (!is_known && choices.size() <= kMostEdges) proposals_.push_back({std::move(choices)});
  }

  /// Leaves out the holders that do not carry the growth, and names the one cache that is meant.
  void narrow_first_choice() {
    Proposal narrow{.is_first_choice = true};
    for (const Culprit& culprit : proposals_.front().culprits)
      (suspects_.carries_growth(culprit.edges) ? narrow.culprits : narrow.replaced).push_back(culprit);
    // A container that does not grow is not replaced either.
    const bool can_drop = !narrow.culprits.empty() &&
                          std::ranges::none_of(narrow.replaced, [&](const Culprit& culprit) {
                            return classes_[culprit.edges].native;
                          });
    if (!can_drop) narrow = proposals_.front();
    for (size_t index = 0; index < narrow.culprits.size(); ++index) {
      for (const EdgeClassId cache : caches_within(narrow.culprits[index].edges)) {
        std::vector<Culprit> tried = narrow.culprits;
        const bool is_named = classes_[tried[index].edges].native;
        tried[index] = is_named ? Culprit{cache, &reasons::kEntries}
                                : Culprit{cache, tried[index].reason, tried[index].evidence};
        tried.insert(tried.end(), narrow.replaced.begin(), narrow.replaced.end());
        if (!frees(tried)) continue;
        narrow.culprits[index] = tried[index];
        break;
      }
    }
    proposals_.front() = std::move(narrow);
  }

  Cut caches_within(EdgeClassId coarse) const {
    Cut caches;
    for (const Link& link : region_.links) {
      if (link.finer_class != EdgeClassId::None && caches.size() < kMostTries &&
          classes_.is_in(link.edge_class, coarse) &&
          classes_[link.finer_class].finer == Finer::CacheOfFunction &&
          std::ranges::count(caches, link.finer_class) == 0)
        caches.push_back(link.finer_class);
    }
    return caches;
  }

  std::vector<Culprit> gaining_containers() const {
    std::vector<Culprit> found;
    for (const auto& [id, facts] : suspects_.classes()) {
      const EdgeClass& edges = classes_[id];
      // What a search found in native memory is too unsure to overrule the first choice.
      if (suspects_.gains_entries(id) && edges.cuttable && edges.kind == LabelKind::Item &&
          !edges.native && edges.finer != Finer::CacheOfFunction)
        found.push_back({id, &reasons::kEntries});
    }
    std::ranges::stable_sort(found, {}, [&](const Culprit& culprit) {
      return std::pair(~suspects_.facts(culprit.edges).steps_with_gains,
                       std::string_view(classes_[culprit.edges].identity));
    });
    return found;
  }

  std::vector<Culprit> cycle_breaks() const {
    std::vector<Culprit> found;
    const auto add = [&](Culprit culprit) {
      if (std::ranges::count(found, culprit.edges, &Culprit::edges) == 0 &&
          !culprit.is(reasons::kOwnData) && can_be_reached(classes_, culprit.edges))
        found.push_back(std::move(culprit));
    };
    const std::vector<Cycle>& cycles = suspects_.simulation.tree.cycles;
    for (const Cycle& cycle : std::span(cycles).first(std::min(cycles.size(), kMostTries))) {
      for (Culprit& culprit : rank_cycle_breaks(retention_, region_, cycle)) {
        if (classes_[culprit.edges].kind == LabelKind::Local) culprit = {culprit.edges, &kFinishedLocal};
        add(std::move(culprit));
      }
    }
    const bool has_plain_break = !found.empty();
    // A field that holds a container is the owner's, and one that holds an object may point back.
    const Snapshot& snapshot = suspects_.snapshot;
    for (const auto& [id, facts] : suspects_.classes()) {
      if (classes_[id].finer == Finer::Field && snapshot.shape(snapshot.target[facts.sample]) == Shape::Object)
        add({id, &kNativeField});
    }
    for (const auto& [id, facts] : suspects_.classes()) {
      if (classes_[id].finer == Finer::Field) add({id, &kNativeField});
      if (classes_[id].finer == Finer::GradFn && !has_plain_break) add({id, &kInPlaceGraph});
    }
    return found;
  }

  Suspects& suspects_;
  RetentionGraph& retention_;
  const EdgeClasses& classes_;
  const Region& region_;
  std::vector<Proposal> proposals_;
};

}  // namespace

std::vector<Proposal> propose_fixes(Suspects& suspects) { return Proposer(suspects).run(); }

}  // namespace unpin
