#include "analysis/diagnosis/cycle_break.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <array>
#include <map>
#include <tuple>

namespace unpin {
namespace {

// Only this many of the best are tried on the graph, for how much of the cycle each leaves.
constexpr size_t kMostTried = 8;

bool sounds_backward(std::string_view name) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"prev", "previous", "parent", "owner", "back", "outer", "root", "up", "container"});
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(std::string(name)), '_');
  return std::ranges::find_first_of(words, kWords) != words.end();
}

struct Candidate {
  Culprit culprit{};
  std::vector<const Arc*> arcs;
  int backwardness = 0;
  size_t arcs_left = 0;
  bool in_library = false;

  int tier() const {
    if (is_known_shape(culprit.reason)) return 1;
    return culprit.reason == Reason::Entries ? 2 : 3;
  }
};

class Ranker {
 public:
  Ranker(RetentionGraph& retention, const Region& region, const Cycle& cycle)
      : retention_(retention), snapshot_(retention.snapshot()), region_(region), cycle_(cycle) {
    for (const Arc& arc : cycle.arcs) members_.try_emplace(arc.from, members_.size());
  }

  std::vector<Culprit> run() {
    std::map<EdgeClassId, Candidate> by_class;
    for (const Arc& arc : cycle_.arcs) {
      const EdgeClassId id = region_.links[arc.link].edge_class;
      if (id != EdgeClassId::None && retention_.classes()[id].cuttable)
        by_class[id].arcs.push_back(&arc);
    }
    std::vector<Candidate> candidates;
    for (auto& [id, candidate] : by_class) {
      judge(id, candidate);
      candidates.push_back(std::move(candidate));
    }
    const auto sort = [&] {
      std::ranges::sort(candidates, {}, [&](const Candidate& c) {
        return std::tuple(c.tier(), c.in_library, c.arcs_left != 0, -c.backwardness, c.arcs_left,
                          std::string_view(retention_.classes()[c.culprit.edges].identity));
      });
    };
    sort();
    for (size_t index = 0; index < candidates.size(); ++index) {
      candidates[index].arcs_left = index < kMostTried
                                        ? arcs_left_without(candidates[index].culprit.edges)
                                        : cycle_.arcs.size();
    }
    sort();
    std::vector<Culprit> ranked;
    ranked.reserve(candidates.size());
    for (const Candidate& candidate : candidates) ranked.push_back(candidate.culprit);
    return ranked;
  }

 private:
  NodeId holder_of(const Arc& arc) const { return snapshot_.unfolded(region_.nodes[arc.from]); }
  NodeId target_of(const Arc& arc) const { return snapshot_.shown(region_.nodes[arc.to]); }

  /// Signs that an attribute points up at its owner; negative for one that owns.
  int backwardness(const EdgeClass& edges, const SourceFacts& source,
                   const Candidate& candidate) const {
    absl::flat_hash_set<NodeId> targets;
    size_t to_older = 0;
    for (const Arc* arc : candidate.arcs) {
      targets.insert(target_of(*arc));
      to_older += size_t{target_of(*arc) <= holder_of(*arc)};  // ids follow the collector's lists
    }
    const bool many_to_one = targets.size() < candidate.arcs.size();
    return 4 * int{many_to_one} + 4 * int{sounds_backward(snapshot_.strings[edges.name])} +
           3 * int{source.from_argument} - 3 * int{source.from_call} +
           int{2 * to_older > candidate.arcs.size()};
  }

  static Reason reason_for(const EdgeClass& edges, Shape target, int backwardness) {
    if (edges.part) return Reason::OwnData;
    if (target == Shape::Exception || target == Shape::Frame) return Reason::StoredException;
    if (target == Shape::Traceback) return Reason::Traceback;
    if (edges.kind == LabelKind::Local) return Reason::CycleEdge;
    if (edges.kind == LabelKind::Capture)
      return target == Shape::Function || target == Shape::Cache ? Reason::OwnClosure
                                                                 : Reason::Capture;
    if (target == Shape::Method || target == Shape::Partial || target == Shape::Cache)
      return Reason::BoundCallable;
    if (edges.kind == LabelKind::Default) return Reason::Capture;
    if (edges.is_entries()) return Reason::Entries;
    const bool is_instance =
        target == Shape::Object || target == Shape::Tensor || target == Shape::Dict;
    return is_instance && backwardness >= 0 ? Reason::BackPointer : Reason::CycleEdge;
  }

  void judge(EdgeClassId id, Candidate& candidate) {
    const EdgeClass& edges = retention_.classes()[id];
    const SourceFacts& source = retention_.source_facts(id);
    const NodeId target = target_of(*candidate.arcs.front());
    const Shape shape = snapshot_.shape(target);
    candidate.backwardness = backwardness(edges, source, candidate);
    Reason reason = reason_for(edges, shape, candidate.backwardness);
    if (edges.holder_shape == Shape::Backward && edges.kind == LabelKind::Attribute)
      reason = Reason::ContextOutput;
    if (edges.holder_shape == Shape::Tensor && snapshot_.strings[edges.name] == "grad" &&
        snapshot_.follow(target, "grad_fn") != NodeId::None)
      reason = Reason::GradGraph;
    if (reason == Reason::BackPointer && !is_self_named(snapshot_, target) &&
        shape == Shape::Dict && !source.from_argument) {
      reason = Reason::CycleEdge;  // its own dict
    }
    // A shape that is sure outranks the signs; an exception's own fields are a last resort.
    constexpr int kSure = 20;
    if (reason == Reason::BoundCallable || reason == Reason::OwnClosure ||
        reason == Reason::Capture || reason == Reason::ContextOutput ||
        reason == Reason::GradGraph) {
      candidate.backwardness = kSure;
    } else if (reason == Reason::StoredException || reason == Reason::Traceback) {
      candidate.backwardness = edges.holder_shape == Shape::Exception ? kSure - 1 : kSure;
    } else if (reason == Reason::OwnData || edges.kind == LabelKind::Local) {
      candidate.backwardness = -kSure;
    }
    candidate.culprit = {id, reason};
    candidate.in_library = !source.in_user_code;
  }

  size_t arcs_left_without(EdgeClassId cut) const {
    std::vector<Arc> kept;
    for (const Arc& arc : cycle_.arcs) {
      if (region_.links[arc.link].edge_class != cut)
        kept.push_back({members_.at(arc.from), members_.at(arc.to), arc.link});
    }
    const std::vector<uint32_t> component = strong_components(members_.size(), kept);
    return std::ranges::count_if(
        kept, [&](const Arc& arc) { return component[arc.from] == component[arc.to]; });
  }

  RetentionGraph& retention_;
  const Snapshot& snapshot_;
  const Region& region_;
  const Cycle& cycle_;
  absl::flat_hash_map<uint32_t, uint32_t> members_;
};

}  // namespace

std::vector<Culprit> rank_cycle_breaks(RetentionGraph& retention, const Region& region,
                                       const Cycle& cycle) {
  return Ranker(retention, region, cycle).run();
}

}  // namespace unpin
