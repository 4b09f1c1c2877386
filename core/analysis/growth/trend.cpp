#include "analysis/growth/trend.h"

#include <algorithm>

namespace unpin {
namespace {

using Points = std::span<const Point>;

double slope(Point from, Point to) {
  return (static_cast<double>(to.value) - static_cast<double>(from.value)) /
         static_cast<double>(to.step - from.step);
}

std::vector<double> slopes(Points points) {
  std::vector<double> all;
  for (size_t index = 1; index < points.size(); ++index)
    all.push_back(slope(points[index - 1], points[index]));
  return all;
}

/// A first rise that stands out is the rest of the warm-up.
double steady_rate(Points points) {
  const std::vector<double> all = slopes(points);
  const bool skips_first =
      all.size() > 1 && all.front() >= 1.5 * *std::max_element(all.begin() + 1, all.end());
  return slope(points[skips_first ? 1 : 0], points.back());
}

/// For values that never fall: whether the rises recur, and the next one is not overdue.
TrendFit judge_stairs(Points points) {
  constexpr size_t kRoomForTwoRises = 6;
  std::vector<Point> rises;
  std::vector<uint64_t> heights;
  for (size_t index = 1; index < points.size(); ++index) {
    if (points[index].value == points[index - 1].value) continue;
    rises.push_back(points[index]);
    heights.push_back(points[index].value - points[index - 1].value);
  }
  if (rises.empty()) return {Trend::Flat};
  if (rises.size() == points.size() - 1) return {Trend::EveryStep, steady_rate(points)};
  uint64_t longest_gap = 0;
  for (size_t index = 1; index < rises.size(); ++index)
    longest_gap = std::max(longest_gap, rises[index].step - rises[index - 1].step);
  // Snapshots may be far apart. What had risen in each one rose at every step, for all we know.
  if (rises.size() > 2 && rises.back().step == points[rises.size()].step)
    longest_gap = std::min(longest_gap, rises[1].step - rises[0].step);
  if (points.back().step - rises.back().step >= std::max<uint64_t>(longest_gap, 1))
    return {.trend = Trend::Levelled, .has_paused = rises.size() > 1};
  // One rise is a first use; two are a habit only if they are alike and apart.
  const auto [least, most] = std::ranges::minmax(heights);
  const bool recurs = rises.size() > 2 || (longest_gap > 1 && points.size() > kRoomForTwoRises &&
                                           most - least <= most / 4);
  if (!recurs) return {Trend::Unsure};
  return {Trend::LowWater, slope(rises.front(), rises.back())};
}

/// The bottom of each fall.
std::vector<Point> troughs_of(Points points) {
  std::vector<Point> troughs;
  for (size_t index = 1; index < points.size(); ++index) {
    const bool falls_on =
        index + 1 < points.size() && points[index + 1].value < points[index].value;
    if (points[index].value < points[index - 1].value && !falls_on)
      troughs.push_back(points[index]);
  }
  return troughs;
}

/// The rate at which a noisy amount drifts up, judged by the low of each quarter; or 0.
double drift_of(Points points) {
  constexpr size_t kParts = 4, kLeastInPart = 3;
  if (points.size() < kParts * kLeastInPart) return 0;
  const auto part = [&](size_t index) {
    const size_t start = index * points.size() / kParts;
    return points.subspan(start, (index + 1) * points.size() / kParts - start);
  };
  std::vector<Point> lows(kParts);
  for (size_t index = 0; index < kParts; ++index)
    lows[index] = {part(index).front().step,
                   std::ranges::min(part(index), {}, &Point::value).value};
  const double rate = slope(lows.front(), lows.back());
  const bool outgrows_noise =
      lows.back().value > std::ranges::max(part(0), {}, &Point::value).value;
  return outgrows_noise && std::ranges::min(slopes(lows)) > rate / 4 ? rate : 0;
}

/// Nearly every step adds, it is still climbing, and no real fall undoes half of the gain.
bool only_dips(Points points) {
  constexpr size_t kLeastPoints = 6;
  const std::vector<double> all = slopes(points);
  const auto rises =
      static_cast<size_t>(std::ranges::count_if(all, [](double each) { return each > 0; }));
  const double rate = slope(points.front(), points.back());
  uint64_t peak = 0;
  for (const Point& point : points) {
    peak = std::max(peak, point.value);
    const bool is_slight = static_cast<double>(peak - point.value) <= 2 * rate;
    if (!is_slight && 2 * point.value < points.front().value + peak) return false;
  }
  return points.size() >= kLeastPoints && 4 * rises >= 3 * all.size() &&
         slope(points[points.size() / 2], points.back()) > rate / 4;
}

TrendFit judge_with_falls(Points points) {
  if (only_dips(points)) return {Trend::LowWater, slope(points.front(), points.back())};
  const std::vector<Point> troughs = troughs_of(points);
  // The last ramp of a sawtooth always looks like a leak, so only what follows a fall counts.
  if (troughs.size() > 1 && std::ranges::is_sorted(troughs, {}, &Point::value)) {
    const TrendFit lows = judge_stairs(troughs);
    std::vector<Point> from_start = troughs;
    from_start.insert(from_start.begin(), points.front());
    const bool is_no_chance = troughs.size() > 3 || rises_evenly(from_start) ||
                              (troughs.size() == 3 && rises_evenly(troughs));
    if (is_leak(lows.trend) && is_no_chance)
      return {Trend::LowWater, slope(troughs.front(), troughs.back())};
  }
  // A single early fall, as when the warm-up's leftovers go, hides nothing that follows it.
  const Points after = points.subspan(static_cast<size_t>(
      std::ranges::find(points, troughs.back().step, &Point::step) - points.begin()));
  const bool only_fell = std::ranges::is_sorted(points.first(points.size() - after.size() + 1),
                                                std::greater(), &Point::value);
  if (only_fell && after.size() > 3 && after.size() * 4 >= points.size() * 3 &&
      after.back().value > points.front().value) {
    if (const TrendFit rest = judge_stairs(after); is_leak(rest.trend))
      return {Trend::LowWater, rest.per_step};
  }
  if (const double drift = drift_of(points); drift > 0 && troughs.size() > 1)
    return {Trend::LowWater, drift};
  const auto [least, most] = std::ranges::minmax(points, {}, &Point::value);
  const bool ever_rises = std::ranges::max(slopes(points)) > 0;
  return {ever_rises && most.value - least.value >= most.value / 4 ? Trend::Sawtooth : Trend::Flat};
}

}  // namespace

bool rises_evenly(Points points) {
  const auto [least, most] = std::ranges::minmax(slopes(points));
  return least > 0 && least >= most * 0.75;
}

TrendFit judge(Points points) {
  if (points.empty()) return {};
  TrendFit course = std::ranges::is_sorted(points, {}, &Point::value) ? judge_stairs(points)
                                                                      : judge_with_falls(points);
  course.peak = std::ranges::max(points, {}, &Point::value);
  size_t start = points.size() - 1;
  while (start > 0 && points[start - 1].value <= points[start].value) --start;
  course.steps_without_release = points.back().step - points[start].step;
  return course;
}

}  // namespace unpin
