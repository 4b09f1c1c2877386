#include "analysis/peak/savings.h"

#include <map>
#include <numeric>
#include <set>

namespace unpin {
namespace {

constexpr size_t kMostSetsWeighed = 24, kMostChangesInFix = 3, kMostHoldersOfBuffer = 12;

using WasteSet = std::vector<size_t>;

class Scales {
 public:
  Scales(const PeakMoment& peak, const Wastes& wastes)
      : peak_(peak), wastes_(wastes), levels_(levels_of(peak.timeline)) {
    WasteSet all(wastes.size());
    std::iota(all.begin(), all.end(), 0);
    // What stays when every change is made needs no further thought.
    buffers_ = freed_in(peak.region, all, buffer_nodes(peak.snapshot));
    region_ = peak.retention.region_of(buffers_);
  }

  /// The largest first.
  std::vector<WasteSet> smallest_sets() const {
    std::map<NodeId, WasteSet> holders;
    for (size_t index = 0; index < wastes_.size(); ++index) {
      for (const NodeId buffer : behind(wastes_[index])) holders[buffer].push_back(index);
    }
    std::map<WasteSet, std::vector<NodeId>> groups;
    for (const auto& [buffer, set] : holders) {
      if (set.size() <= kMostHoldersOfBuffer) groups[set].push_back(buffer);
    }
    std::multimap<uint64_t, WasteSet, std::greater<>> by_size;
    for (const auto& [set, buffers] : groups)
      by_size.emplace(buffer_bytes(peak_.snapshot, buffers), set);
    std::vector<WasteSet> sets;
    size_t weighed = 0;
    for (const auto& [bytes, set] : by_size) {
      if (++weighed > kMostSetsWeighed) break;
      WasteSet least = without_spares(set, groups[set]);
      if (least.size() <= kMostChangesInFix && std::ranges::count(sets, least) == 0)
        sets.push_back(std::move(least));
    }
    return sets;
  }

  std::optional<PeakFix> weigh(WasteSet set) const {
    const std::vector<NodeId> freed = freed_in(region_, set, buffers_);
    if (freed.empty()) return std::nullopt;
    // The change that the others only follow from comes first.
    std::ranges::stable_sort(set, {}, [&](size_t index) { return !wastes_[index].kept_bytes; });
    PeakFix made;
    for (const size_t index : set) {
      const Waste& waste = wastes_[index];
      made.fix.edges.push_back(waste.edge);
      made.fix.advice += (made.fix.advice.empty() ? "" : " ") + waste.advice;
      made.kinds.push_back(waste.kind);
      made.editing = std::max(made.editing, waste.editing);
      made.is_guess |= waste.is_guess;
    }
    const std::vector<EarlyFree> frees = frees_of(set, freed);
    made.frees = peak_.rounds.in_every_round(frees);
    const std::vector<uint64_t> after = levels_of(peak_.timeline, made.frees);
    const uint32_t now = peak_.timeline.now();
    const auto highest = std::ranges::max_element(after);
    made.fix.frees_bytes = levels_[now] - after[now];
    made.lowers_peak_bytes = std::ranges::max(levels_) - *highest;
    made.moves_peak = made.lowers_peak_bytes < made.fix.frees_bytes - made.fix.frees_bytes / 20;
    if (made.moves_peak) {
      made.next_peak =
          line_on(peak_.snapshot, peak_.timeline.blocks[highest - after.begin()].allocated_on);
    }
    made.trace = trace_of(set, freed);
    return made;
  }

 private:
  std::vector<NodeId> freed_in(const Region& region, const WasteSet& set,
                               std::vector<NodeId> buffers) const {
    peak_.retention.progress().at("weighing changes");
    std::vector<Hold> holds = holds_as_captured(peak_.snapshot, region);
    for (const size_t index : set) {
      for (const EdgeId edge : wastes_[index].cut) {
        if (const Link* link = link_in(region, edge)) holds[link - region.links.data()] = Hold::Cut;
      }
    }
    const Liveness after = replay(peak_.snapshot, region, std::move(holds));
    std::erase_if(buffers, [&](NodeId buffer) {
      return after.life[region.index_of(buffer)] != Life::Freed ||
             peak_.retention.life(buffer) == Life::Freed || peak_.block_of(buffer) == kNone;
    });
    return buffers;
  }

  static const Link* link_in(const Region& region, EdgeId edge) {
    const auto found = std::ranges::lower_bound(region.links, edge, {}, &Link::edge);
    return found != region.links.end() && found->edge == edge ? &*found : nullptr;
  }

  /// Those of `buffers_` that the waste's edges lead to.
  std::set<NodeId> behind(const Waste& waste) const {
    std::set<uint32_t> seen;
    std::vector<uint32_t> pending;
    const auto reach = [&](const Link* link) {
      if (link != nullptr && seen.insert(link->to).second) pending.push_back(link->to);
    };
    for (const EdgeId edge : waste.cut) reach(link_in(region_, edge));
    std::set<NodeId> found;
    while (!pending.empty()) {
      const uint32_t node = pending.back();
      pending.pop_back();
      if (std::ranges::binary_search(buffers_, region_.nodes[node]))
        found.insert(region_.nodes[node]);
      for (const uint32_t link : region_.out[node]) reach(&region_.links[link]);
    }
    return found;
  }

  WasteSet without_spares(WasteSet set, const std::vector<NodeId>& buffers) const {
    const size_t most = freed_in(region_, set, buffers).size();
    std::ranges::stable_sort(set, {}, [&](size_t index) {
      const Waste& waste = wastes_[index];
      return std::tuple(waste.is_guess, waste.kind, waste.edge.edges.origin != Origin::User);
    });
    for (size_t position = set.size(); position-- > 0 && set.size() > 1;) {
      WasteSet fewer = set;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(position));
      if (freed_in(region_, fewer, buffers).size() == most) set = std::move(fewer);
    }
    return set;
  }

  /// A block goes when the last of its holders has let go.
  std::vector<EarlyFree> frees_of(const WasteSet& set, const std::vector<NodeId>& freed) const {
    std::map<NodeId, EarlyFree> frees;
    for (const size_t index : set) {
      const Waste& waste = wastes_[index];
      std::set<NodeId> own = behind(waste);
      std::erase_if(own, [&](NodeId each) { return !std::ranges::binary_search(freed, each); });
      uint32_t youngest = 0;
      for (const NodeId buffer : own) youngest = std::max(youngest, peak_.block_of(buffer));
      for (const NodeId buffer : own) {
        EarlyFree& free = frees[buffer];
        free.block = peak_.block_of(buffer);
        free.time = std::max({free.time, free.block + 1, waste.time_for(free.block, youngest)});
        free.kept_bytes += waste.kept_bytes;
      }
    }
    std::vector<EarlyFree> all;
    for (const auto& [buffer, free] : frees) {
      if (free.time <= peak_.timeline.now()) all.push_back(free);
    }
    return all;
  }

  Trace trace_of(const WasteSet& set, const std::vector<NodeId>& freed) const {
    const NodeId largest = *std::ranges::max_element(
        freed, {}, [&](NodeId buffer) { return peak_.snapshot.buffer(buffer)->bytes; });
    Trace trace = trace_to(peak_.retention, peak_.retention.as_captured(),
                           peak_.region.index_of(largest), {});
    for (Hop& hop : trace.path) {
      hop.is_cut = std::ranges::any_of(
          set, [&](size_t index) { return std::ranges::count(wastes_[index].cut, hop.edge) != 0; });
    }
    return trace;
  }

  const PeakMoment& peak_;
  const Wastes& wastes_;
  std::vector<uint64_t> levels_;
  std::vector<NodeId> buffers_;  // ascending
  Region region_;
};

}  // namespace

std::vector<PeakFix> weigh_wastes(const PeakMoment& peak, const Wastes& wastes) {
  const Scales scales(peak, wastes);
  std::vector<PeakFix> fixes;
  std::set<size_t> in_vain;
  for (const WasteSet& set : scales.smallest_sets()) {
    std::optional<PeakFix> fix = scales.weigh(set);
    if (fix && fix->lowers_peak_bytes < fix->fix.frees_bytes / 2)
      in_vain.insert(set.begin(), set.end());
    if (fix) fixes.push_back(std::move(*fix));
  }
  // Each of these may only move the peak to a moment that another would lower.
  const bool is_new = std::ranges::none_of(fixes, [&](const PeakFix& fix) {
    return fix.kinds.size() >= in_vain.size() && fix.lowers_peak_bytes < fix.fix.frees_bytes / 2;
  });
  if (in_vain.size() > 1 && in_vain.size() <= kMostChangesInFix && is_new) {
    std::optional<PeakFix> joint = scales.weigh({in_vain.begin(), in_vain.end()});
    if (joint && joint->lowers_peak_bytes >= joint->fix.frees_bytes / 4)
      fixes.push_back(std::move(*joint));
  }
  return fixes;
}

}  // namespace unpin
