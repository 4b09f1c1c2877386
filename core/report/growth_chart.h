#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "analysis/growth/series.h"

// What the chart of a series shows, before it has a size or a colour.
namespace unpin {

enum class Measure : uint8_t {
  Bytes,
  BytesSinceBaseline,
  ObjectsSinceBaseline,
  ResidentSinceBaseline
};

/// In the order of Measure.
inline constexpr auto kMeasures = std::to_array<std::string_view>(
    {"Memory in buffers", "Buffers added since the warm-up", "Objects added since the warm-up",
     "Resident memory added since the warm-up"});

struct ChartLine {
  std::string name;
  std::vector<int64_t> values;  // one for each step
  bool is_finding = false;
  /// In pixels. A line that later ones run along is wider, so that it shows on both sides of them.
  uint32_t width = 2;
};

struct Tick {
  int64_t value = 0;
  std::string label;
};

struct Chart {
  std::vector<ChartLine> lines;  // to be drawn in this order
  std::vector<Tick> ticks;       // two or more, ascending; the first and the last bound every value

  /// From 0 at the first tick to 1 at the last.
  double height_of(int64_t value) const;
};

/// The steps without those of the warm-up that came before its last.
std::span<const Step> from_baseline(std::span<const Step> steps);

/// The one in which the series' movement can be seen.
Measure telling_measure(std::span<const Step> steps);

/// A line for each device, and for the bytes of each of `findings` that has a history. There are
/// about `most_ticks` ticks, or fewer.
Chart make_chart(std::span<const Step> steps, Measure measure,
                 std::span<const Finding* const> findings, int most_ticks);

/// From 0 for the first step to 1 for the last. It goes by their numbers, since snapshots may be
/// unevenly spaced and a steady leak must still be a straight line.
double place_of(std::span<const Step> steps, size_t index);

}  // namespace unpin
