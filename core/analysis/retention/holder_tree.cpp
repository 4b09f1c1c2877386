#include "analysis/retention/holder_tree.h"

#include <numeric>
#include <tuple>

#include "analysis/retention/describe.h"
#include "analysis/retention/offer_queue.h"
#include "snapshot/cells.h"

namespace unpin {
namespace {

// A way's cost says how little it would tell the user. The large ones put a whole kind last.
constexpr uint64_t kFrameCost = 1;
constexpr uint64_t kShellNameCost = 2;
constexpr uint64_t kLibraryRootCost = 6;
constexpr uint64_t kUnexplainedRootCost = uint64_t{1} << 36U;
constexpr uint64_t kSelfSustainedCost = uint64_t{1} << 40U;
constexpr uint64_t kLostRootCost = uint64_t{1} << 44U;

uint64_t cost_of(const Label& label) {
  // A model is one thing however deep it is, so it names its weights before an optimizer does.
  if (label.kind == LabelKind::Through || label.flags.has(LabelFlag::Part)) return 0;
  if (label.kind != LabelKind::Fixed && label.kind != LabelKind::Native) return 1;
  return label.flags.has(LabelFlag::Inferred) ? 4 : 3;
}

class TreeBuilder {
 public:
  TreeBuilder(HolderTree& tree, const Snapshot& snapshot, const Region& region,
              const Liveness& liveness, ShellNames shell_names)
      : tree_(tree),
        snapshot_(snapshot),
        region_(region),
        liveness_(liveness),
        avoids_shell_(shell_names == ShellNames::Avoided &&
                      snapshot.process.packages.contains("IPython")),
        settled_(region.size()),
        cheapest_(region.size(), UINT64_MAX) {}

  void grow_from_roots() {
    for (uint32_t node = 0; node < region_.size(); ++node) {
      if (region_.rooting[node] != Rooting::None)
        offers_.push({start_cost(node), kNone, kNone, node});
    }
    while (const std::optional<Offer> least = offers_.pop()) {
      const auto [cost, via, parent, node] = *least;
      if (!settle(node, via, parent)) continue;
      for (const uint32_t link : region_.out[node]) {
        // The value of a weak key lives because its key does, unless it is what keeps the key.
        const bool conditional = liveness_.holds[link] == Hold::WhileKeyLives;
        offer(link, node, conditional ? std::max(cost, kSelfSustainedCost) : cost);
      }
      for (const uint32_t link : region_.keyed[node]) {
        if (liveness_.holds[link] == Hold::WhileKeyLives) offer(link, node, cost);
      }
    }
  }

  void grow_from_cycles() {
    collect_dead_arcs();
    if (tree_.dead_arcs.empty()) return;
    find_cycles();
    const Buckets out = arcs_by_source(region_.size(), tree_.dead_arcs);
    const size_t first = tree_.order.size();
    for (const Cycle& cycle : tree_.cycles) settle(cycle.start, kNone, kNone);
    for (const bool within_cycles : {true, false}) {
      for (size_t next = first; next < tree_.order.size(); ++next) {
        for (const uint32_t index : out[tree_.order[next]]) {
          const Arc& arc = tree_.dead_arcs[index];
          if (!within_cycles || tree_.cycle_of[arc.to] == tree_.cycle_of[arc.from])
            settle(arc.to, arc.link, arc.from);
        }
      }
    }
  }

 private:
  bool is_reachable(uint32_t node) const { return is_rooted(liveness_.life[node]); }
  bool is_dead(uint32_t node) const {
    return !is_reachable(node) && liveness_.life[node] != Life::Freed;
  }

  uint64_t start_cost(uint32_t index) const {
    if (region_.rooting[index] == Rooting::Lost) return kLostRootCost;
    if (region_.rooting[index] == Rooting::Unexplained) {
      // Of a buffer and the tensors above it, start from the one that nothing else explains.
      return kUnexplainedRootCost * (region_.in[index].empty() ? 1 : 2);
    }
    const NodeId node = snapshot_.unfolded(region_.nodes[index]);
    return (origin_of(snapshot_, node) == Origin::User ? 0 : kLibraryRootCost) +
           (snapshot_.shape(node) == Shape::Module ? 0 : kFrameCost);
  }

  bool settle(uint32_t node, uint32_t via, uint32_t parent) {
    if (settled_[node]) return false;
    settled_[node] = true;
    tree_.via[node] = via;
    tree_.parent[node] = parent;
    tree_.start[node] = parent == kNone ? node : tree_.start[parent];
    tree_.order.push_back(node);
    return true;
  }

  void offer(uint32_t index, uint32_t parent, uint64_t cost) {
    const Link& link = region_.links[index];
    const bool key_is_gone =
        liveness_.holds[index] == Hold::WhileKeyLives && !is_reachable(link.key);
    if (liveness_.holds[index] == Hold::Cut || key_is_gone || settled_[link.to] ||
        !is_reachable(link.from))
      return;
    if (cost > cheapest_[link.to]) return;
    const Label& label = snapshot_.label(link.edge);
    cost += cost_of(label);
    if (avoids_shell_ && is_shells_name(snapshot_, label.kind, label.name)) cost += kShellNameCost;
    if (cost > cheapest_[link.to]) return;
    cheapest_[link.to] = cost;
    offers_.push({cost, index, parent, link.to});
  }

  void collect_dead_arcs() {
    if (std::ranges::all_of(liveness_.life,
                            [](Life life) { return is_rooted(life) || life == Life::Freed; }))
      return;
    for (uint32_t index = 0; index < region_.links.size(); ++index) {
      const Link& link = region_.links[index];
      if (liveness_.holds[index] == Hold::Cut || !is_dead(link.to)) continue;
      uint32_t source = link.from;
      if (liveness_.holds[index] == Hold::WhileKeyLives) {
        if (liveness_.life[link.key] == Life::Freed) continue;
        if (is_reachable(link.from)) source = link.key;
      }
      if (is_dead(source)) tree_.dead_arcs.push_back({source, link.to, index});
    }
  }

  /// Names spread from a cycle's start, so it should have one of its own.
  auto unfitness_as_start(uint32_t index) const {
    const NodeId node = region_.nodes[index];
    const bool hidden =
        snapshot_.has(node, NodeFlag::Folded) || snapshot_.shape(node) == Shape::Cell;
    return std::tuple(hidden, !is_self_named(snapshot_, node), index);
  }

  void find_cycles() {
    const std::vector<uint32_t> component = strong_components(region_.size(), tree_.dead_arcs);
    std::vector<uint32_t> cycle_of_component(region_.size(), kNone);
    for (const Arc& arc : tree_.dead_arcs) {
      if (component[arc.from] != component[arc.to]) continue;
      uint32_t& index = cycle_of_component[component[arc.from]];
      if (index == kNone) {
        index = static_cast<uint32_t>(tree_.cycles.size());
        tree_.cycles.push_back({arc.from, {}});
      }
      Cycle& cycle = tree_.cycles[index];
      cycle.arcs.push_back(arc);
      if (tree_.cycle_of[arc.from] != kNone) continue;
      if (unfitness_as_start(arc.from) < unfitness_as_start(cycle.start)) cycle.start = arc.from;
      tree_.cycle_of[arc.from] = index;
    }
    for (const Arc& arc : tree_.dead_arcs) {
      const uint32_t entered = tree_.cycle_of[arc.to];
      if (entered != kNone && entered != tree_.cycle_of[arc.from])
        tree_.cycles[entered].is_outermost = false;
    }
  }

  HolderTree& tree_;
  const Snapshot& snapshot_;
  const Region& region_;
  const Liveness& liveness_;
  bool avoids_shell_;
  std::vector<bool> settled_;
  std::vector<uint64_t> cheapest_;  // of the offers for each node
  OfferQueue offers_;
};

}  // namespace

bool is_shells_name(const Snapshot& snapshot, LabelKind kind, StringId name) {
  if (kind != LabelKind::Global) return false;
  const std::string_view text = snapshot.strings[name];
  return is_name_for_output(text) || text == "_oh" || text == "Out";
}

HolderTree::HolderTree(const Snapshot& snapshot, const Region& region, const Liveness& liveness,
                       ShellNames shell_names)
    : via(region.size(), kNone),
      parent(region.size(), kNone),
      start(region.size()),
      cycle_of(region.size(), kNone) {
  std::iota(start.begin(), start.end(), 0);
  reserve_in_huge_pages(order, region.size());
  TreeBuilder builder(*this, snapshot, region, liveness, shell_names);
  builder.grow_from_roots();
  builder.grow_from_cycles();
}

}  // namespace unpin
