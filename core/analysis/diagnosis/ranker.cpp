#include "analysis/diagnosis/ranker.h"

#include <array>
#include <map>
#include <tuple>

namespace unpin {
namespace {

constexpr std::array kInspectors{
#define UNPIN_INSPECTOR(name) &inspectors::name,
#include "analysis/diagnosis/inspectors.inc"
#undef UNPIN_INSPECTOR
};

/// The inspectors' functions of one sort, in the order of the list.
template <auto kHook>
const auto& hooks() {
  static const auto kHooks = [] {
    std::vector<std::remove_cvref_t<decltype(Inspector().*kHook)>> found;
    for (const Inspector* inspector : kInspectors) {
      if (inspector->*kHook != nullptr) found.push_back(inspector->*kHook);
    }
    return found;
  }();
  return kHooks;
}

template <auto kHook>
std::optional<Culprit> first_answer(const PathLink& at) {
  for (const auto inspect : hooks<kHook>()) {
    if (std::optional<Culprit> culprit = inspect(at)) return culprit;
  }
  return std::nullopt;
}

template <auto kHook>
std::optional<Culprit> best_nominee(const Path& path) {
  std::vector<Nomination> nominations;
  for (const auto inspect : hooks<kHook>()) {
    if (std::optional<Nomination> one = inspect(path)) nominations.push_back(std::move(*one));
  }
  if (nominations.empty()) return std::nullopt;
  std::ranges::stable_sort(nominations, {}, [](const Nomination& nomination) {
    return std::pair(-nomination.evidence.weight, nomination.step);
  });
  const size_t step = nominations.front().step;
  Culprit culprit{path.steps[step].id, nominations.front().evidence.reason};
  for (Nomination& nomination : nominations) {
    if (nomination.step == step) culprit.evidence.push_back(std::move(nomination.evidence));
  }
  return culprit;
}

struct CycleBreak {
  Culprit culprit;
  int weight = 0;
  bool in_library = false;
  size_t arcs_left = 0;  // on a cycle still, once it is cut
};

/// For edges of no known shape. `weight` is the sum of the signs that they point back at an owner.
const Reason& plain_reason(const CycleEdges& at, int weight) {
  if (at.edges.is_entries()) return reasons::kEntries;
  const Shape shape = at.target_shape();
  // A plain dict that was not passed in is the holder's own.
  const bool may_be_owner = shape == Shape::Object || shape == Shape::Tensor ||
                            (shape == Shape::Dict &&
                             (at.source.from_argument || is_self_named(at.snapshot, at.target())));
  return may_be_owner && weight >= 0 ? reasons::kBackPointer : reasons::kCycleEdge;
}

CycleBreak weigh(EdgeClassId id, const CycleEdges& at) {
  CycleBreak result{.culprit = {id}, .in_library = !at.source.in_user_code};
  for (const auto inspect : hooks<&Inspector::on_cycle>()) {
    const std::optional<Evidence> evidence = inspect(at);
    if (!evidence) continue;
    if (evidence->reason != nullptr)
      return {{id, evidence->reason, {*evidence}}, evidence->weight, result.in_library};
    result.weight += evidence->weight;
    result.culprit.evidence.push_back(*evidence);
  }
  result.culprit.reason = &plain_reason(at, result.weight);
  if (result.culprit.evidence.empty())
    result.culprit.evidence.push_back({.sentence = "It is on the cycle, and can be changed."});
  return result;
}

std::vector<CycleBreak> weigh_cycle(RetentionGraph& retention, const Region& region,
                                    const Cycle& cycle) {
  const Snapshot& snapshot = retention.snapshot();
  std::map<EdgeClassId, std::vector<CycleEdges::Ends>> by_class;
  for (const Arc& arc : cycle.arcs) {
    const EdgeClassId id = region.links[arc.link].edge_class;
    if (id == EdgeClassId::None || !retention.classes()[id].cuttable) continue;
    by_class[id].push_back(
        {snapshot.unfolded(region.nodes[arc.from]), snapshot.shown(region.nodes[arc.to])});
  }
  std::vector<CycleBreak> breaks;
  breaks.reserve(by_class.size());
  for (const auto& [id, instances] : by_class) {
    breaks.push_back(
        weigh(id, {snapshot, retention.classes()[id], retention.source_facts(id), instances}));
  }
  return breaks;
}

void weigh_proposal(Suspects& suspects, Proposal& proposal) {
  using namespace fix_weight;
  const EdgeClasses& classes = suspects.retention.classes();
  const bool is_dead = is_dead_cycle(suspects.finding.kind);
  int least = INT32_MAX;
  for (Culprit& culprit : proposal.culprits) {
    int sum =
        !is_dead && proposal.is_first_choice && culprit.reason->is_known_shape() ? kKnownShape : 0;
    std::vector<Evidence> found;
    for (const auto inspect : hooks<&Inspector::on_candidate>()) {
      std::optional<Evidence> evidence =
          inspect({suspects, culprit, classes[culprit.edges], suspects.facts(culprit.edges)});
      if (!evidence) continue;
      sum += evidence->weight;
      found.push_back(std::move(*evidence));
    }
    culprit.evidence.insert(culprit.evidence.begin(), found.begin(), found.end());
    least = std::min(least, sum);
  }
  // A fix is as good as its weakest edge. One mistake makes one edge of a cycle, but a buffer
  // often has several living holders.
  const int edges = static_cast<int>(proposal.culprits.size());
  proposal.weight = least + (proposal.is_first_choice ? kFirstChoice : 0) -
                    (edges > 1 && is_dead ? kFirstChoice + edges : 0);
}

}  // namespace

int rank_of(Role role) {
  switch (role) {
    case Role::KnownShape: return 1;
    case Role::Entries: return 2;
    case Role::CycleEdge: return 3;
    case Role::Owner: return 4;
    case Role::OwnData: break;
  }
  return 5;
}

std::optional<Culprit> candidate_for(const PathLink& at) {
  if (!at.edges.cuttable) return first_answer<&Inspector::on_fixed_link>(at);
  if (std::optional<Culprit> culprit = first_answer<&Inspector::on_link>(at)) return culprit;
  return Culprit{at.link.edge_class,
                 at.edges.is_entries() ? &reasons::kEntries : &reasons::kOwnData};
}

std::optional<Culprit> choose_on_live_path(const Path& path) {
  return path.steps.empty() ? std::nullopt : best_nominee<&Inspector::on_live_path>(path);
}

std::optional<Culprit> choose_on_dead_path(const Path& path) {
  std::optional<Culprit> nominee = best_nominee<&Inspector::on_dead_path>(path);
  // Breaking the cycle frees all of it, so another edge needs a good reason.
  const bool is_better = nominee && nominee->evidence.front().weight >= path_weight::kLikely;
  return is_better || path.cycle_break == nullptr ? nominee : *path.cycle_break;
}

std::vector<Culprit> rank_cycle_breaks(RetentionGraph& retention, const Region& region,
                                       const Cycle& cycle) {
  // Trying a cut costs a pass over the cycle, so only this many of the best are tried.
  constexpr size_t kMostTried = 8;
  std::vector<CycleBreak> breaks = weigh_cycle(retention, region, cycle);
  const auto sort = [&] {
    std::ranges::sort(breaks, {}, [&](const CycleBreak& one) {
      const Reason& reason = *one.culprit.reason;
      return std::tuple(rank_of(reason.is_ordinary() ? Role::CycleEdge : reason.role),
                        one.in_library, one.arcs_left != 0, -one.weight, one.arcs_left,
                        std::string_view(retention.classes()[one.culprit.edges].identity));
    });
  };
  sort();
  Cut tried;
  for (size_t index = 0; breaks.size() > 1 && index < std::min(breaks.size(), kMostTried); ++index)
    tried.push_back(breaks[index].culprit.edges);
  const std::vector<size_t> left = retention.arcs_left_without(region, cycle, tried);
  for (size_t index = 0; index < breaks.size(); ++index)
    breaks[index].arcs_left = index < left.size() ? left[index] : cycle.arcs.size();
  sort();
  std::vector<Culprit> ranked;
  ranked.reserve(breaks.size());
  for (CycleBreak& one : breaks) ranked.push_back(std::move(one.culprit));
  return ranked;
}

void rank_proposals(Suspects& suspects, std::vector<Proposal>& proposals) {
  const EdgeClasses& classes = suspects.retention.classes();
  const auto is_in_reach = [&](const Proposal& proposal) {
    return std::ranges::all_of(proposal.culprits, [&](const Culprit& culprit) {
      return can_be_reached(classes, culprit.edges);
    });
  };
  if (std::ranges::any_of(proposals, is_in_reach))
    std::erase_if(proposals, std::not_fn(is_in_reach));
  for (Proposal& proposal : proposals) weigh_proposal(suspects, proposal);
  std::ranges::stable_sort(proposals, std::greater(), &Proposal::weight);
  // Emptying a container, emptying those inside it and dropping it are one fix.
  const auto is_within = [&](const Proposal& inner, const Proposal& outer) {
    if (inner.culprits.size() != 1 || outer.culprits.size() != 1) return false;
    const EdgeClass& edges = classes[inner.culprits[0].edges];
    const EdgeClassId id = outer.culprits[0].edges;
    return classes.is_in(inner.culprits[0].edges, id) ||
           (edges.is_entries() && classes.is_in(edges.parent, id));
  };
  for (auto later = proposals.begin(); later != proposals.end();) {
    const bool is_repeat = std::any_of(proposals.begin(), later, [&](const Proposal& earlier) {
      const bool is_needless =
          later->culprits[0].is(reasons::kOwner) && !earlier.culprits[0].is(reasons::kOwner);
      return is_needless || is_within(earlier, *later) || is_within(*later, earlier);
    });
    later = is_repeat ? proposals.erase(later) : later + 1;
  }
}

}  // namespace unpin
