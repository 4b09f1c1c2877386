#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/growth/series.h"

// What the chart of a series shows, before it has a size or a colour.
namespace unpin::gui {

enum class Measure : uint8_t {
  Bytes,
  BytesSinceBaseline,
  ObjectsSinceBaseline,
  ResidentSinceBaseline
};

struct Curve {
  std::string name;
  std::vector<int64_t> values;  // one for each step
  bool is_finding = false;
};

struct Tick {
  int64_t value = 0;
  std::string label;
};

struct Chart {
  std::vector<Curve> curves;
  std::vector<Tick> ticks;  // two or more, ascending; the first and the last bound every value
};

/// The one in which the series' movement can be seen.
Measure telling_measure(std::span<const Step> steps);

/// A curve for each device, and for the bytes of `finding` if it has a history. `finding` may be
/// null. There are about `most_ticks` ticks, or fewer.
Chart make_chart(std::span<const Step> steps, Measure measure, const Finding* finding,
                 int most_ticks);

/// The least of 1, 2, 5, 10, 20... that is not under `least`.
int64_t round_interval(double least);

}  // namespace unpin::gui
