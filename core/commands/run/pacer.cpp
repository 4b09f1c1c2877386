#include "commands/run/pacer.h"

#include <algorithm>

namespace unpin {
namespace {

// A baseline, two rises, and the step that is then watched.
constexpr uint64_t kOpeningSnapshots = 4;
// One large batch is no rise, and snapshots taken only at records would make any noise look like
// one.
constexpr size_t kLastingMeasures = 3;
constexpr uint64_t kRisesPerDoubling = 3, kMostStops = 4;
// Growth matters if it reaches the least rise within this many steps.
constexpr uint64_t kStepsAhead = 100;

}  // namespace

bool Pacer::is_due(uint64_t step, uint64_t bytes_in_use) {
  recent_.push_back(bytes_in_use);
  if (recent_.size() > kLastingMeasures) recent_.pop_front();
  return step >= scheduled_ || has_risen(step) || has_stopped(step, bytes_in_use);
}

bool Pacer::has_risen(uint64_t step) {
  const uint64_t expected = level_ + 2 * rate_ * (step - last_step_);
  const uint64_t least = least_rise_ << std::min<uint64_t>(rises_ / kRisesPerDoubling, 20);
  if (recent_.size() < kLastingMeasures || std::ranges::min(recent_) < expected + least)
    return false;
  ++rises_;
  return true;
}

bool Pacer::has_stopped(uint64_t step, uint64_t bytes_in_use) {
  const uint64_t expected = rate_ * (step - growing_step_);
  if (expected < 2 * least_rise_ || step < growing_step_ + 2) return false;
  const bool goes_on = bytes_in_use >= growing_level_ + expected / 4;
  growing_step_ = step;
  growing_level_ = bytes_in_use;
  return !goes_on && stops_++ < kMostStops;
}

void Pacer::note_snapshot(const Look& look) {
  const auto& [step, bytes_in_use, gained, needs_next_step, is_cheap] = look;
  const bool is_one_step = snapshots_ != 0 && step == last_step_ + 1;
  // One step alone may have done something once, and many may have stopped since.
  if (is_one_step) rate_ = std::min(gained, last_rate_);
  if (snapshots_ != 0) last_rate_ = gained / std::max<uint64_t>(step - last_step_, 1);
  if (step >= doubled_) doubled_ = 2 * step;
  // What has grown over many steps may have stopped since. One more step tells.
  const bool is_unclear = gained >= least_rise_ / kStepsAhead && !is_one_step;
  if (gained == 0) rate_ = 0;
  if (++snapshots_ == kOpeningSnapshots) doubled_ = step + kOpeningSnapshots;
  scheduled_ =
      snapshots_ < kOpeningSnapshots || is_unclear || needs_next_step ? step + 1 : doubled_;
  if (is_cheap && rate_ * (step + kStepsAhead) >= least_rise_)
    scheduled_ = std::min(scheduled_, step + std::max(step / 5, kOpeningSnapshots));
  growing_step_ = last_step_ = step;
  growing_level_ = level_ = bytes_in_use;
  recent_.clear();
}

uint64_t Pacer::steps_to_skip(uint64_t step) const {
  constexpr uint64_t kMeasuresPerDoubling = 32;
  return scheduled_ <= step ? 0 : std::min(scheduled_ - step - 1, step / kMeasuresPerDoubling);
}

}  // namespace unpin
