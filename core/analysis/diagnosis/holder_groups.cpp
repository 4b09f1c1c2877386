#include "analysis/diagnosis/holder_groups.h"

#include <absl/container/flat_hash_set.h>

#include <deque>
#include <map>

#include "analysis/diagnosis/holder_paths.h"
#include "analysis/diagnosis/ranker.h"
#include "snapshot/queries.h"

namespace unpin {
namespace {

using Rest = HolderGroup::Rest;

// A notebook that shows a tensor twice, and then fails on it, already has 11 holders of it.
constexpr size_t kMostCulprits = 32;
// Groups that share a large part of the graph each pay for it; this bounds the sum.
constexpr uint64_t kBaseBudget = 20'000'000, kBudgetPerLink = 40;

class Grouper {
 public:
  explicit Grouper(RetentionGraph& retention)
      : retention_(retention),
        budget_(kBaseBudget + kBudgetPerLink * retention.as_captured().region.links.size()) {}

  std::vector<HolderGroup> run(std::span<const NodeId> targets) {
    std::map<Life, HolderGroup> by_life;
    for (const NodeId target : targets) by_life[retention_.life(target)].targets.push_back(target);
    HolderPaths paths(retention_, retention_.as_captured());
    for (auto& [life, group] : by_life) {
      group.life = life;
      split(group, retention_.as_captured(), paths);
    }
    while (!pending_.empty()) {
      HolderGroup group = std::move(pending_.front());
      pending_.pop_front();
      test(std::move(group));
    }
    std::vector<HolderGroup> groups;
    groups.reserve(finished_.size());
    for (auto& [key, done] : finished_) groups.push_back(std::move(done.group));
    join_graphs_to_their_owners(groups);
    for (HolderGroup& group : groups) std::ranges::sort(group.targets);
    return groups;
  }

 private:
  struct Finished {
    HolderGroup group;
    uint64_t bytes = 0;
  };

  /// Gives each of the targets, which all still live in `simulation`, one more culprit.
  void split(const HolderGroup& group, const Simulation& simulation, HolderPaths& paths) {
    std::map<std::tuple<EdgeClassId, int, std::string_view>, HolderGroup> parts;
    std::map<std::pair<Rest, ClassId>, HolderGroup> stuck;
    for (const NodeId target : group.targets) {
      const uint32_t node = simulation.region.index_of(target);
      const Culprit* next = paths.best_cut(node, group.culprits);
      const bool is_new =
          next != nullptr &&
          std::ranges::find(group.culprits, next->edges, &Culprit::edges) == group.culprits.end();
      const uint32_t start = simulation.tree.start[node];
      if (is_new) {
        HolderGroup& part = parts[{next->edges, rank_of(next->reason->role), next->reason->name}];
        if (part.targets.empty()) {
          part.culprits = group.culprits;
          part.culprits.push_back(*next);
        }
        part.targets.push_back(target);
      } else if (!has_unseen_owner(simulation.region.rooting[start])) {
        stuck[{Rest::Fixed, ClassId::None}].targets.push_back(target);
      } else {
        const ClassId holder = retention_.snapshot().class_of[simulation.region.nodes[start]];
        stuck[{Rest::Native, group.culprits.empty() ? holder : ClassId::None}].targets.push_back(
            target);
      }
    }
    for (auto& [key, part] : parts) {
      part.life = group.life;
      pending_.push_back(std::move(part));
    }
    // Cuts that leave a dead cycle whole, as in a class, are no fix at all.
    const std::vector<Culprit> useful =
        group.life == Life::Reachable ? group.culprits : std::vector<Culprit>();
    for (auto& [why, part] : stuck)
      finish({useful, std::move(part.targets), group.life, why.first, why.second});
  }

  void test(HolderGroup group) {
    if (budget_ == 0 || group.culprits.size() > kMostCulprits) {
      group.rest = Rest::Untested;
      group.culprits.resize(1);
      finish(std::move(group));
      return;
    }
    const Region& region = region_of(group.targets);
    spend(region.links.size());
    const Simulation simulation = retention_.simulate_cut(region, cut_of(group.culprits));
    HolderGroup freed{group.culprits, {}, group.life};
    HolderGroup held = freed;
    for (const NodeId target : group.targets) {
      (is_released(group.life, simulation.liveness.life[region.index_of(target)]) ? freed : held)
          .targets.push_back(target);
    }
    if (!freed.targets.empty()) {
      spend(region.links.size() * (group.culprits.size() - 1));
      drop_needless_culprits(region, freed);
      finish(std::move(freed));
    }
    if (!held.targets.empty()) {
      HolderPaths paths(retention_, simulation);
      split(held, simulation, paths);
    }
  }

  /// A group is tested once for each of its holders, so the largest region is kept for reuse.
  const Region& region_of(const std::vector<NodeId>& targets) {
    if (targets == large_targets_) return large_;
    small_ = retention_.region_of(targets);
    if (2 * small_.size() < large_.size()) return small_;
    large_targets_ = targets;
    return large_ = std::move(small_);
  }

  void spend(uint64_t links) { budget_ -= std::min(budget_, links); }

  /// Drops each culprit without which the targets are still freed. The last is known to be needed.
  void drop_needless_culprits(const Region& region, HolderGroup& group) {
    for (size_t index = group.culprits.size() - 1; index-- > 0;) {
      std::vector<Culprit> fewer = group.culprits;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(index));
      if (releases(retention_, region, group, cut_of(fewer))) group.culprits = std::move(fewer);
    }
  }

  /// Objects that leak with sizeable data of their own take their autograd graphs with them, and
  /// detaching would free only a part.
  void join_graphs_to_their_owners(std::vector<HolderGroup>& groups) {
    constexpr uint64_t kSmallShare = 8;
    const auto bytes = [&](const HolderGroup& group) {
      return buffer_bytes(retention_.snapshot(), group.targets);
    };
    for (HolderGroup& graph : groups) {
      if (graph.culprits.size() != 1 || !graph.culprits.front().is(reasons::kStoredGraph)) continue;
      const Region region = retention_.region_of(graph.targets);
      const auto owner = std::ranges::find_if(groups, [&](const HolderGroup& other) {
        return other.culprits.size() == 1 && !other.culprits.front().reason->is_ordinary() &&
               !other.culprits.front().is(reasons::kStoredGraph) && other.life == graph.life &&
               other.rest == Rest::Nothing && !other.targets.empty() &&
               std::ranges::count(region.links, other.culprits.front().edges, &Link::edge_class) !=
                   0 &&
               bytes(other) >= bytes(graph) / kSmallShare &&
               releases(retention_, region, graph, cut_of(other.culprits));
      });
      if (owner == groups.end()) continue;
      owner->targets.insert(owner->targets.end(), graph.targets.begin(), graph.targets.end());
      graph.targets.clear();
    }
    std::erase_if(groups, [](const HolderGroup& group) { return group.targets.empty(); });
  }

  void finish(HolderGroup group) {
    Cut cut = cut_of(group.culprits);
    std::ranges::sort(cut);
    const uint64_t bytes = buffer_bytes(retention_.snapshot(), group.targets);
    const auto [entry, is_new] =
        finished_.try_emplace({group.life, group.rest, std::move(cut), group.native_holder});
    Finished& known = entry->second;
    if (is_new) {
      known = {std::move(group), bytes};
      return;
    }
    // The larger part speaks for both: one small view does not make a list of tensors a list of
    // views.
    if (bytes > known.bytes) known.group.culprits = std::move(group.culprits);
    known.bytes += bytes;
    known.group.targets.insert(known.group.targets.end(), group.targets.begin(),
                               group.targets.end());
  }

  RetentionGraph& retention_;
  uint64_t budget_;
  std::vector<NodeId> large_targets_;
  Region large_, small_;
  std::deque<HolderGroup> pending_;
  std::map<std::tuple<Life, Rest, Cut, ClassId>, Finished> finished_;
};

}  // namespace

std::vector<HolderGroup> group_by_holders(RetentionGraph& retention,
                                          std::span<const NodeId> targets) {
  return Grouper(retention).run(targets);
}

uint64_t count_held(const RetentionGraph& retention, const Region& region, EdgeClassId id) {
  const Snapshot& snapshot = retention.snapshot();
  absl::flat_hash_set<uint32_t> keys;
  absl::flat_hash_set<uint32_t> values;
  for (const Link& link : region.links) {
    if (!retention.classes().is_in(link, id)) continue;
    // A bounded lru_cache wraps each entry in a link of its own.
    const NodeId target = region.nodes[link.to];
    if (snapshot.has(target, NodeFlag::Folded) &&
        snapshot.shape(snapshot.unfolded(target)) == Shape::Cache)
      continue;
    const bool is_key = retention.classes()[link.edge_class].kind == LabelKind::Key;
    (is_key ? keys : values).insert(link.to);
  }
  return retention.classes()[id].kind == LabelKind::Key || values.empty() ? keys.size()
                                                                          : values.size();
}

bool releases(RetentionGraph& retention, const Region& region, const HolderGroup& group,
              std::span<const EdgeClassId> cut) {
  const Liveness liveness = retention.liveness_after(region, cut);
  return std::ranges::all_of(group.targets, [&](NodeId target) {
    return is_released(group.life, liveness.life[region.index_of(target)]);
  });
}

}  // namespace unpin
