#include "analysis/diagnosis/proposals.h"

#include <algorithm>

#include "analysis/diagnosis/libraries/library.h"
#include "analysis/diagnosis/ranker.h"

namespace unpin {
namespace {

// Each try is a pass over the finding's region.
constexpr size_t kMostTries = 12;
constexpr size_t kMostEdges = 3;

constexpr Reason kInPlaceGraph = known_shape("in-place graph", EditKind::WriteWithoutGraph);
constexpr Reason kValueKeepsKey = known_shape("entries hold key", EditKind::RemoveEntries);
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
    if (!proposals_.empty()) drop_replaced_holders(proposals_.front());
    if (suspects_.steps_of_growth() != 0) propose_among(gaining_containers());
    propose_container_before_key();
    if (is_dead_cycle(suspects_.finding.kind)) propose_among(cycle_breaks());
    for (Proposal& proposal : proposals_) use_finer_classes(proposal);
    return std::move(proposals_);
  }

 private:
  bool frees(std::span<const Culprit> culprits) const {
    return is_freed(retention_.liveness_after(region_, cut_of(culprits)));
  }

  /// Whether what has leaked is gone. Over steps, a few buffers may be the program's own.
  bool is_freed(const Liveness& liveness) const {
    constexpr uint64_t kSmallShare = 5;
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
      // One snapshot took these edges for the leaked object's own data, and now more is known.
      std::erase_if(proposals_, [&](const Proposal& known) {
        return !known.is_first_choice && cut_of(known.culprits) == Cut{choice.edges} &&
               known.culprits[0].is(reasons::kOwnData);
      });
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

  /// Leaves out the holders that do not carry the growth.
  void drop_replaced_holders(Proposal& proposal) const {
    Proposal narrow{.is_first_choice = true};
    for (const Culprit& culprit : proposal.culprits) {
      // What native memory gains is seen too seldom to say that it gains nothing.
      const bool stays = suspects_.carries_growth(culprit.edges) || classes_[culprit.edges].native;
      (stays ? narrow.culprits : narrow.replaced).push_back(culprit);
    }
    const auto carries = [&](const Culprit& each) { return suspects_.carries_growth(each.edges); };
    if (std::ranges::any_of(narrow.culprits, carries)) proposal = std::move(narrow);
  }

  /// Names the one cache or wrapper that is meant, where a class has many.
  void use_finer_classes(Proposal& proposal) const {
    for (size_t index = 0; index < proposal.culprits.size(); ++index) {
      const Culprit coarse = proposal.culprits[index];
      const bool is_compilers = classes_[coarse.edges].native;
      for (const EdgeClassId finer : finer_classes_of(coarse.edges)) {
        Proposal tried = proposal;
        tried.culprits[index].edges = finer;
        if (is_compilers) {
          tried.culprits[index] = {finer, &reasons::kEntries};
          tried.replaced.push_back(coarse);
        }
        if (is_compilers ? !frees_with_weak_caches(proposal, index, finer) : !frees(tried.all()))
          continue;
        proposal = std::move(tried);
        break;
      }
    }
  }

  /// Whether one cache is all that keeps the leak, if the compiler's weak caches follow their keys.
  bool frees_with_weak_caches(Proposal proposal, size_t index, EdgeClassId cache) const {
    if (classes_[cache].holder_shape != Shape::Cache) return false;
    const EdgeClassId all_caches = std::exchange(proposal.culprits[index].edges, cache);
    const Snapshot& snapshot = suspects_.snapshot;
    std::vector<Hold> with = classes_.holds_without(region_, cut_of(proposal.all()));
    std::vector<Hold> without = holds_as_captured(snapshot, region_);
    for (size_t at = 0; at < region_.links.size(); ++at) {
      const Link& link = region_.links[at];
      if (link.edge_class == all_caches &&
          libraries::ask(&Library::may_follow_its_keys, snapshot, region_.nodes[link.from]))
        with[at] = without[at] = Hold::Cut;
    }
    return is_freed(replay(snapshot, region_, std::move(with))) &&
           !is_freed(replay(snapshot, region_, std::move(without)));
  }

  Cut finer_classes_of(EdgeClassId coarse) const {
    Cut found;
    for (const Link& link : region_.links) {
      if (link.finer_class != EdgeClassId::None && found.size() < kMostTries &&
          classes_.is_in(link.edge_class, coarse) && is_narrower(link.finer_class) &&
          std::ranges::count(found, link.finer_class) == 0)
        found.push_back(link.finer_class);
    }
    return found;
  }

  bool is_narrower(EdgeClassId id) const {
    return classes_[id].finer == Finer::CacheOfFunction || classes_[id].finer == Finer::Wrapped;
  }

  /// A value may lead back to its weak key in many ways, which all start in one container.
  void propose_container_before_key() {
    if (proposals_.empty() || std::ranges::count(proposals_.front().culprits,
                                                 &reasons::kValueHoldsKey, &Culprit::reason) < 2)
      return;
    const std::vector<Hop>& path = suspects_.finding.traces.front().path;
    for (auto hop = std::make_reverse_iterator(std::ranges::find_if(path, &Hop::is_cut));
         hop != path.rend(); ++hop) {
      const auto link = std::ranges::lower_bound(region_.links, hop->edge, {}, &Link::edge);
      if (link == region_.links.end() || link->edge != hop->edge ||
          link->edge_class == EdgeClassId::None)
        continue;
      const EdgeClass& edges = classes_[link->edge_class];
      const Culprit culprit{edges.kind == LabelKind::Key ? edges.sibling : link->edge_class,
                            &kValueKeepsKey,
                            {{&kValueKeepsKey, fix_weight::kHint,
                              "Every way from a weak-keyed value back to its key passes it."}}};
      if (!edges.is_entries() || !edges.cuttable || !frees(std::span(&culprit, 1))) continue;
      proposals_.insert(proposals_.begin(), {.culprits = {culprit}, .is_first_choice = true});
      return;
    }
  }

  std::vector<Culprit> gaining_containers() const {
    std::vector<Culprit> found;
    for (const auto& [id, facts] : suspects_.classes()) {
      const EdgeClass& edges = classes_[id];
      // What a search found in native memory is too unsure to overrule the first choice.
      if (suspects_.gains_entries(id) && edges.cuttable && edges.kind == LabelKind::Item &&
          !edges.native && !is_narrower(id))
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
        if (classes_[culprit.edges].kind == LabelKind::Local)
          culprit = {culprit.edges, &kFinishedLocal};
        add(std::move(culprit));
      }
    }
    const bool has_plain_break = !found.empty();
    // A field that holds a container is the owner's, and one that holds an object may point back.
    const Snapshot& snapshot = suspects_.snapshot;
    for (const auto& [id, facts] : suspects_.classes()) {
      if (classes_[id].finer == Finer::Field &&
          snapshot.shape(snapshot.target[facts.sample]) == Shape::Object)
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
