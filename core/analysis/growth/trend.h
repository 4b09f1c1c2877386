#pragma once

#include <span>

#include "analysis/diagnosis/growth.h"

namespace unpin {

/// Batches of random sizes ascend this many times in a row less than once in 700 runs.
inline constexpr size_t kBeyondChance = 6;

struct Point {
  uint64_t step = 0;
  uint64_t value = 0;
};

struct TrendFit {
  Trend trend = Trend::Flat;
  double per_step = 0;  // of what is never given back
  uint64_t steps_without_release = 0;
  Point peak;
  bool has_paused = false;  // it levelled off after more than one rise
};

/// Judges one amount. `points` start at the baseline, and their steps ascend.
TrendFit judge(std::span<const Point> points);

/// Whether the rises are near enough to one another to come from one cause.
bool rises_evenly(std::span<const Point> points);

}  // namespace unpin
