#include "analysis/diagnosis/merging.h"

#include <algorithm>
#include <numeric>

namespace unpin {
namespace {

bool is_mergeable(const Finding& finding) {
  return finding.verdict != Verdict::Held && !finding.targets.empty() &&
         finding.first_edge() != nullptr && finding.first_edge()->id != EdgeClassId::None &&
         (is_dead_cycle(finding.kind) || (finding.growth && is_leak(finding.growth->trend)));
}

/// One cycle of a library can be harmless in one place of the user's code and a leak in another.
bool are_in_different_places(const Finding& leak, const Finding& other) {
  const auto has_own_place = [](const Finding& one, const Finding& another) {
    return std::ranges::any_of(one.holders, [&](const EdgeClass& edges) {
      return edges.origin == Origin::User &&
             std::ranges::count(another.holders, edges.identity, &EdgeClass::identity) == 0;
    });
  };
  return has_own_place(leak, other) && has_own_place(other, leak);
}

/// Whether a leak's fix does for `other` what it does for the leak. `region` is that of `other`.
bool is_ended_by(RetentionGraph& retention, const Region& region, const Finding& other,
                 const Fix& fix) {
  Cut cut;
  for (const FixEdge& edge : fix.all_edges()) cut.push_back(edge.id);
  const bool is_in_region = std::ranges::any_of(
      region.links, [&](const Link& link) { return retention.classes().is_in(link, cut.front()); });
  if (!is_in_region) return false;
  const Liveness liveness = retention.liveness_after(region, cut);
  return std::ranges::all_of(other.targets, [&](NodeId target) {
    const Life after = liveness.life[region.index_of(target)];
    return after == Life::Freed || (after == Life::Collectable && retention.life(target) != after);
  });
}

void absorb(const Snapshot& snapshot, Finding& other, Finding& leak) {
  // A cycle that holds no buffer is among the targets by one of its objects.
  if (other.bytes != 0 || leak.bytes == 0) {
    const auto middle =
        leak.targets.insert(leak.targets.end(), other.targets.begin(), other.targets.end());
    std::ranges::inplace_merge(leak.targets, middle);
  }
  leak.bytes += other.bytes;
  leak.devices = bytes_by_device(snapshot, leak.targets);
  leak.native_bytes += other.native_bytes;
  leak.objects += other.objects;
  leak.object_bytes += other.object_bytes;
  leak.is_minor = leak.is_minor && other.is_minor;
  if (leak.growth && other.growth && is_leak(other.growth->trend)) {
    for (const auto rate :
         {&Growth::bytes, &Growth::objects, &Growth::object_bytes, &Growth::native_bytes})
      *leak.growth.*rate += *other.growth.*rate;
    leak.growth->peak_bytes = std::max(leak.growth->peak_bytes, leak.bytes);
  }
  leak.merged_signatures.push_back(other.signature);
  std::ranges::move(other.former_signatures, std::back_inserter(leak.merged_signatures));
}

}  // namespace

void merge_by_fix(RetentionGraph& retention, std::vector<Finding>& findings) {
  constexpr size_t kMostLeaks = 8, kMostFindings = 64;
  std::vector<size_t> order(findings.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t index) { return !is_mergeable(findings[index]); });
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) {
    const Finding& finding = findings[index];
    return std::pair(finding.growth && is_leak(finding.growth->trend),
                     finding.bytes + finding.object_bytes + finding.native_bytes);
  });
  order.resize(std::min(order.size(), kMostFindings));
  std::vector<size_t> leaks;
  std::vector<bool> is_absorbed(findings.size());
  for (const size_t index : order) {
    Finding& other = findings[index];
    const Region region = leaks.empty() ? Region() : retention.region_of(other.targets);
    const auto same = std::ranges::find_if(leaks, [&](size_t leak) {
      return findings[leak].kind == other.kind && findings[leak].verdict <= other.verdict &&
             !are_in_different_places(findings[leak], other) &&
             is_ended_by(retention, region, other, findings[leak].fixes.front());
    });
    if (same != leaks.end()) {
      std::erase_if(findings[*same].fixes, [&](const Fix& fix) {
        return other.bytes != 0 && !is_ended_by(retention, region, other, fix);
      });
      absorb(retention.snapshot(), other, findings[*same]);
      is_absorbed[index] = true;
    } else if (leaks.size() < kMostLeaks) {
      leaks.push_back(index);
    }
  }
  std::vector<Finding> kept;
  for (size_t index = 0; index < findings.size(); ++index) {
    if (!is_absorbed[index]) kept.push_back(std::move(findings[index]));
  }
  findings = std::move(kept);
}

}  // namespace unpin
