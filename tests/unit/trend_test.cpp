#include "analysis/growth/trend.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "analysis/growth/history.h"

namespace unpin {
namespace {

TrendFit course_of(const std::vector<uint64_t>& values) {
  std::vector<Point> points(values.size());
  for (size_t index = 0; index < values.size(); ++index) points[index] = {index + 1, values[index]};
  return judge(points);
}

TrendFit course_of(uint64_t steps, const std::function<uint64_t(uint64_t)>& value) {
  std::vector<uint64_t> values;
  for (uint64_t step = 1; step <= steps; ++step) values.push_back(value(step));
  return course_of(values);
}

TEST(Trend, GrowthAtEveryStepHasItsRateAndItsSpan) {
  const TrendFit course = course_of({4, 8, 12, 16});
  EXPECT_EQ(course.trend, Trend::EveryStep);
  EXPECT_EQ(course.per_step, 4);
  EXPECT_EQ(course.steps_without_release, 3);
}

// The checks of the Python package rely on this, to end at the first repeat that adds nothing.
TEST(Trend, OverThreeStepsOnlyARiseInEachIsALeak) {
  for (uint64_t digits = 0; digits < 256; ++digits) {
    std::vector<uint64_t> values{digits % 4};
    for (const unsigned shift : {2, 4, 6}) {
      values.push_back((digits >> shift) % 4);
      const bool always_rises =
          std::ranges::adjacent_find(values, std::greater_equal()) == values.end();
      EXPECT_EQ(is_leak(course_of(values).trend), always_rises) << digits;
    }
  }
}

TEST(Trend, ALateWarmUpIsNotInTheRate) { EXPECT_EQ(course_of({0, 100, 104, 108}).per_step, 4); }

TEST(Trend, UnseenStepsShareTheGrowth) {
  EXPECT_EQ(judge(std::vector<Point>{{1, 4}, {2, 8}, {12, 48}}).per_step, 4);
}

TEST(Trend, WhatStopsGrowingIsNoLeak) {
  EXPECT_EQ(course_of({5}).trend, Trend::Flat);
  EXPECT_EQ(course_of({5, 5, 5}).trend, Trend::Flat);
  EXPECT_EQ(course_of({9, 5, 5}).trend, Trend::Flat);
  EXPECT_EQ(course_of({4, 8, 8, 8}).trend, Trend::Levelled);
  for (uint64_t capacity = 2; capacity < 20; ++capacity) {
    EXPECT_EQ(course_of(20, [&](uint64_t step) { return std::min(step, capacity); }).trend,
              Trend::Levelled);
  }
}

TEST(Trend, ALeakAtEveryEvaluationIsFoundWhereverTheRunEnds) {
  for (uint64_t steps = 20; steps < 60; ++steps) {
    const TrendFit course = course_of(steps, [](uint64_t step) { return step / 10 * 50; });
    EXPECT_EQ(course.trend, Trend::LowWater) << steps;
    EXPECT_EQ(course.per_step, 5) << steps;
  }
  EXPECT_FALSE(is_leak(course_of(19, [](uint64_t step) { return step / 10 * 50; }).trend));
}

TEST(Trend, ASawtoothIsNoLeakWhereverTheRunEnds) {
  for (uint64_t period = 2; period < 30; ++period) {
    for (uint64_t steps = period + 1; steps < 100; ++steps) {
      const TrendFit course =
          course_of(steps, [&](uint64_t step) { return (step - 1) % period + 1; });
      ASSERT_EQ(course.trend, Trend::Sawtooth) << period << " " << steps;
      ASSERT_EQ(course.peak.value, period);
    }
  }
}

TEST(Trend, ASawtoothWhoseFloorRisesIsALeak) {
  for (uint64_t steps = 16; steps < 60; ++steps) {
    const TrendFit course =
        course_of(steps, [](uint64_t step) { return step % 5 * 100 + step / 5 * 10; });
    EXPECT_EQ(course.trend, Trend::LowWater) << steps;
    EXPECT_EQ(course.per_step, 2) << steps;
  }
}

TEST(Trend, OneDipHidesNoLeak) {
  for (uint64_t dip = 2; dip < 40; ++dip) {
    const TrendFit course =
        course_of(40, [&](uint64_t step) { return step < dip ? step + 2 : step; });
    EXPECT_TRUE(is_leak(course.trend)) << dip;
  }
}

TEST(Trend, NoiseIsRarelyALeakAndHidesNone) {
  std::mt19937 random(1);
  int alarms = 0;
  int misses = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    alarms += int{is_leak(course_of(30, [&](uint64_t) { return 100 + random() % 100; }).trend)};
    misses += int{
        !is_leak(course_of(30, [&](uint64_t step) { return step * 20 + random() % 100; }).trend)};
  }
  EXPECT_LE(alarms, 5);
  EXPECT_LE(misses, 100);
}

TEST(History, GivesBackEveryValueThoughItKeepsOnlyChanges) {
  const std::vector<uint64_t> values{3, 3, 5, 0, 0, 7, 7};
  History history;
  history.add(1, {{42, {.bytes = 99}}}, true);
  for (size_t index = 0; index < values.size(); ++index) {
    History::Tallies tallies{{7, {.bytes = 1}}};
    if (values[index] != 0) tallies[42].bytes = values[index];
    history.add(index + 2, tallies, index == 0);
  }
  std::vector<uint64_t> back;
  for (const Point& point : history.points(42, &Tally::bytes)) back.push_back(point.value);
  EXPECT_EQ(back, values);
  EXPECT_FALSE(history.has_changed(7));
}

}  // namespace
}  // namespace unpin
