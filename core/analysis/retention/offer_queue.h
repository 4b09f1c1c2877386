#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <queue>
#include <tuple>
#include <vector>

namespace unpin {

/// A way to a node, in a search for the cheapest.
struct Offer {
  uint64_t cost;
  uint32_t via;
  uint32_t parent;
  uint32_t node;

  auto operator<=>(const Offer&) const = default;
};

/// Gives back the least offer first. Only a few costs are ever waiting, so the offers of each are
/// sorted once, when its turn comes. One heap of them all would miss the cache at every level.
class OfferQueue {
 public:
  /// No offer may cost less than the last that was taken.
  void push(const Offer& offer) {
    if (is_started_ && offer.cost == current_cost_) return latecomers_.push(offer);
    auto level = std::ranges::find_if(levels_, [&](const std::vector<Offer>& each) {
      return !each.empty() && each.front().cost == offer.cost;
    });
    if (level == levels_.end()) level = std::ranges::find_if(levels_, &std::vector<Offer>::empty);
    if (level == levels_.end()) level = levels_.emplace(level);
    level->push_back(offer);
  }

  std::optional<Offer> pop() {
    if (next_ == current_.size() && latecomers_.empty() && !start_next_level()) return std::nullopt;
    if (latecomers_.empty() || (next_ < current_.size() && current_[next_] < latecomers_.top()))
      return current_[next_++];
    const Offer least = latecomers_.top();
    latecomers_.pop();
    return least;
  }

 private:
  bool start_next_level() {
    const auto least = std::ranges::min_element(levels_, {}, [](const std::vector<Offer>& each) {
      return each.empty() ? UINT64_MAX : each.front().cost;
    });
    if (least == levels_.end() || least->empty()) return false;
    current_.clear();
    current_.swap(*least);
    if (!std::ranges::is_sorted(current_)) std::ranges::sort(current_);
    current_cost_ = current_.front().cost;
    is_started_ = true;
    next_ = 0;
    return true;
  }

  std::vector<std::vector<Offer>> levels_;  // each of one cost; an empty one is free for another
  std::vector<Offer> current_;              // ascending
  size_t next_ = 0;
  uint64_t current_cost_ = 0;
  bool is_started_ = false;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> latecomers_;  // of that cost
};

}  // namespace unpin
