#include "analysis/retention/liveness.h"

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
        active_(region.links.size()),
        count_(region.size()) {
    for (uint32_t link = 0; link < region.links.size(); ++link) {
      active_[link] = liveness_.holds[link] != Hold::Cut;
      if (active_[link]) ++count_[region.links[link].to];
    }
  }

  Liveness run() && {
    for (uint32_t node = 0; node < region_.size(); ++node) {
      if (count_[node] == 0 && !is_root(node)) release(node, Life::Freed);
    }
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

  void release(uint32_t first, Life how) {
    const auto kill = [&](uint32_t node) {
      if (!is_alive(node)) return;
      liveness_.life[node] = how;
      dying_.push_back(node);
    };
    const auto drop = [&](uint32_t link) {
      if (!active_[link]) return;
      active_[link] = false;
      const uint32_t target = region_.links[link].to;
      if (--count_[target] == 0 && !is_root(target)) kill(target);
    };
    kill(first);
    while (!dying_.empty()) {
      const uint32_t node = dying_.back();
      dying_.pop_back();
      for (const uint32_t link : region_.out[node]) drop(link);
      for (const uint32_t link : region_.keyed[node]) {
        if (liveness_.holds[link] == Hold::WhileKeyLives) drop(link);
      }
    }
  }

  /// To the collector, a reference that it cannot see comes from outside.
  bool looks_rooted_to_collector(uint32_t node) const {
    return snapshot_.has(region_.nodes[node], NodeFlag::Frozen) ||
           std::ranges::any_of(region_.in[node], [&](uint32_t index) {
             const Link& link = region_.links[index];
             return active_[index] && (snapshot_.label(link.edge).flags.has(LabelFlag::Hidden) ||
                                       !snapshot_.has(region_.nodes[link.from], NodeFlag::Tracked));
           });
  }

  bool is_start(uint32_t node, Life stage) const {
    const bool is_in_question = stage == Life::Lost && region_.rooting[node] == Rooting::Lost;
    return (is_root(node) && !is_in_question) ||
           (stage == Life::Collectable && looks_rooted_to_collector(node));
  }

  std::vector<uint32_t> unreached(Life stage) const {
    std::vector<bool> reached(region_.size());
    // Links are in the order of their holders, so a sweep reads them front to back.
    std::vector<uint32_t> pending;
    for (uint32_t front = 0; front < region_.size(); ++front) {
      if (!is_alive(front) || !(reached[front] || is_start(front, stage))) continue;
      reached[front] = true;
      for (pending.push_back(front); !pending.empty();) {
        const uint32_t node = pending.back();
        pending.pop_back();
        for (const uint32_t link : region_.out[node]) {
          const uint32_t target = region_.links[link].to;
          if (!active_[link] || reached[target] || !is_alive(target)) continue;
          reached[target] = true;
          if (target < front) pending.push_back(target);
        }
      }
    }
    for (uint32_t node = 0; node < region_.size(); ++node) {
      if (!reached[node] && is_alive(node)) pending.push_back(node);
    }
    return pending;
  }

  void sweep(Life stage) {
    for (int pass = 0; pass < kMostPasses; ++pass) {
      const std::vector<uint32_t> garbage = unreached(stage);
      if (garbage.empty()) return;
      for (const uint32_t node : garbage) release(node, stage);
    }
  }

  const Snapshot& snapshot_;
  const Region& region_;
  Liveness liveness_;
  std::vector<bool> active_;
  std::vector<uint32_t> count_;
  std::vector<uint32_t> dying_;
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
