#include "analysis/retention/liveness.h"

#include <numeric>
#include <utility>

#include "base/huge_pages.h"

namespace unpin {
namespace {

// Each pass can uncover more garbage. Stopping early only ever calls a dead node alive.
constexpr int kMostPasses = 64;

class Replay {
 public:
  Replay(const Snapshot& snapshot, const Region& region, std::vector<Hold> holds)
      : snapshot_(snapshot),
        region_(region),
        liveness_{std::move(holds), std::vector(region.size(), Life::Reachable)},
        alive_(region.size()) {
    fill_in_huge_pages(count_, region.size());
    fill_in_huge_pages(first_link_, region.size() + size_t{1});
    reserve_in_huge_pages(target_, region.links.size());
    for (uint32_t index = 0; index < region.links.size(); ++index) {
      const Link& link = region.links[index];
      const bool is_cut = liveness_.holds[index] == Hold::Cut;
      target_.push_back(is_cut ? kNone : link.to);
      count_[link.to] += uint32_t{!is_cut};
      ++first_link_[link.from + 1];
      has_weak_keys_ |= liveness_.holds[index] == Hold::WhileKeyLives;
    }
    std::partial_sum(first_link_.begin(), first_link_.end(), first_link_.begin());
  }

  Liveness run() && {
    std::vector<uint32_t> unheld;
    for (uint32_t node = 0; node < region_.size(); ++node) {
      if (count_[node] == 0 && !is_root(node)) unheld.push_back(node);
    }
    release(std::move(unheld), Life::Freed);
    if (!unreached(Life::Uncollectable).empty()) {
      for (const Life stage : {Life::Collectable, Life::Uncollectable}) sweep(stage);
    }
    if (std::ranges::find(region_.rooting, Rooting::Lost) != region_.rooting.end()) {
      for (const uint32_t node : unreached(Life::Lost)) liveness_.life[node] = Life::Lost;
    }
    return std::move(liveness_);
  }

 private:
  bool is_root(uint32_t node) const { return region_.rooting[node] != Rooting::None; }
  bool is_alive(uint32_t node) const { return liveness_.life[node] == Life::Reachable; }

  /// `dying` are alive so far.
  void release(std::vector<uint32_t> dying, Life how) {
    for (const uint32_t node : dying) liveness_.life[node] = how;
    const auto drop = [&](uint32_t link) {
      const uint32_t target = std::exchange(target_[link], kNone);
      if (target == kNone || --count_[target] != 0 || is_root(target) || !is_alive(target)) return;
      liveness_.life[target] = how;
      dying.push_back(target);
    };
    for (size_t next = 0; next < dying.size();) {
      const uint32_t node = dying[next++];
      for (uint32_t link = first_link_[node]; link < first_link_[node + 1]; ++link) drop(link);
      if (!has_weak_keys_) continue;
      for (const uint32_t link : region_.keyed[node]) {
        if (liveness_.holds[link] == Hold::WhileKeyLives) drop(link);
      }
    }
    alive_ -= dying.size();
  }

  /// For each node, 1 if it is alive by itself at this stage.
  std::vector<uint8_t> starts_at(Life stage) const {
    std::vector<uint8_t> starts(region_.size());
    for (uint32_t node = 0; node < region_.size(); ++node)
      starts[node] =
          is_root(node) && (stage != Life::Lost || region_.rooting[node] != Rooting::Lost);
    // To the collector, a reference that it cannot see comes from outside.
    for (uint32_t node = 0; stage == Life::Collectable && node < region_.size(); ++node) {
      if (snapshot_.has(region_.nodes[node], NodeFlag::Frozen)) starts[node] = 1;
      const bool is_tracked = snapshot_.has(region_.nodes[node], NodeFlag::Tracked);
      for (uint32_t link = first_link_[node]; link < first_link_[node + 1]; ++link) {
        if (target_[link] != kNone &&
            (!is_tracked || snapshot_.label(region_.links[link].edge).flags.has(LabelFlag::Hidden)))
          starts[target_[link]] = 1;
      }
    }
    return starts;
  }

  std::vector<uint32_t> unreached(Life stage) const {
    if (alive_ == 0) return {};
    std::vector<uint8_t> reached = starts_at(stage);
    // A sweep reads the links front to back; only those that point back need a stack. A node that
    // is not alive has no links left.
    std::vector<uint32_t> pending;
    for (uint32_t front = 0; front < region_.size(); ++front) {
      if (reached[front] == 0) continue;
      for (pending.push_back(front); !pending.empty();) {
        const uint32_t node = pending.back();
        pending.pop_back();
        for (uint32_t link = first_link_[node]; link < first_link_[node + 1]; ++link) {
          const uint32_t target = target_[link];
          if (target == kNone || std::exchange(reached[target], 1) != 0) continue;
          if (target < front) pending.push_back(target);
        }
      }
    }
    for (uint32_t node = 0; node < region_.size(); ++node) {
      if (reached[node] == 0 && is_alive(node)) pending.push_back(node);
    }
    return pending;
  }

  void sweep(Life stage) {
    for (int pass = 0; pass < kMostPasses; ++pass) {
      std::vector<uint32_t> garbage = unreached(stage);
      if (garbage.empty()) return;
      release(std::move(garbage), stage);
    }
  }

  const Snapshot& snapshot_;
  const Region& region_;
  Liveness liveness_;
  size_t alive_;
  bool has_weak_keys_ = false;
  std::vector<uint32_t> count_;
  // The links again, in the order of their holders, and small enough to stay in the cache.
  std::vector<uint32_t> first_link_;
  std::vector<uint32_t> target_;  // kNone once the link is gone
};

}  // namespace

std::vector<Hold> holds_as_captured(const Snapshot& snapshot, const Region& region) {
  std::vector<Hold> holds;
  holds.reserve(region.links.size());
  for (const Link& link : region.links) {
    const bool conditional =
        snapshot.label(link.edge).strength == Strength::WhileKeyLives && link.key != kNone;
    holds.push_back(conditional ? Hold::WhileKeyLives : Hold::Strong);
  }
  return holds;
}

Liveness replay(const Snapshot& snapshot, const Region& region, std::vector<Hold> holds) {
  return Replay(snapshot, region, std::move(holds)).run();
}

}  // namespace unpin
