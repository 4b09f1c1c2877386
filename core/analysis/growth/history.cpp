#include "analysis/growth/history.h"
#include <algorithm>

namespace unpin {

Tally& Tally::operator+=(const Tally& other) {
  for (const auto amount :
       {&Tally::bytes, &Tally::items, &Tally::entries, &Tally::objects, &Tally::object_bytes,
        &Tally::text_bytes, &Tally::references, &Tally::native_bytes})
    this->*amount += other.*amount;
  return *this;
}

void History::add(uint64_t step, Tallies tallies, bool is_baseline) {
  if (is_baseline) {
    steps_.clear();
    changes_.clear();
  } else {
    for (const auto& [holder, tally] : tallies) {
      const Tally before = tally_of(latest_, holder);
      if (tally != before) changes_[holder].push_back({steps_.size(), before});
    }
    for (const auto& [holder, before] : latest_) {
      if (!tallies.contains(holder)) changes_[holder].push_back({steps_.size(), before});
    }
  }
  steps_.push_back(step);
  latest_ = std::move(tallies);
}

void History::add_changes(uint64_t step, std::span<const Update> updates, bool is_baseline) {
  if (is_baseline) *this = {};
  for (const auto& [holder, before, now] : is_baseline ? updates.first(0) : updates) {
    changes_[holder].push_back({steps_.size(), before});
    latest_[holder] = now;
  }
  steps_.push_back(step);
}

bool History::has_risen(uint64_t bytes, size_t times) const {
  return std::ranges::any_of(changes_, [&](const auto& entry) {
    const auto& [holder, changes] = entry;
    if (changes.size() < times || changes.back().index + 1 != steps_.size()) return false;
    Tally after = tally_of(latest_, holder);
    for (size_t index = changes.size(); index-- > changes.size() - times;) {
      const Tally& before = changes[index].before;
      if (after.bytes + after.object_bytes + after.native_bytes <
          before.bytes + before.object_bytes + before.native_bytes + bytes)
        return false;
      after = before;
    }
    return true;
  });
}

std::vector<Point> History::points(uint64_t holder, uint64_t Tally::* amount) const {
  std::vector<Point> points;
  const auto fill = [&](size_t end, const Tally& tally) {
    while (points.size() < end) points.push_back({steps_[points.size()], tally.*amount});
  };
  if (const auto changes = changes_.find(holder); changes != changes_.end()) {
    for (const Change& change : changes->second) fill(change.index, change.before);
  }
  fill(steps_.size(), tally_of(latest_, holder));
  return points;
}

}  // namespace unpin
