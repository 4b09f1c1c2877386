#include "report/growth_chart.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <set>

#include "analysis/diagnosis/holder_names.h"
#include "base/text.h"

namespace unpin {
namespace {

// No real amount comes near it, and the sums of an axis then cannot overflow.
constexpr uint64_t kLargestAmount = uint64_t{1} << 59U;

int64_t plotted(uint64_t amount) { return static_cast<int64_t>(std::min(amount, kLargestAmount)); }

std::vector<ChartLine> device_lines(std::span<const Step> steps) {
  std::set<std::string> devices;
  for (const Step& step : steps) {
    for (const Step::Device& device : step.devices) devices.insert(device.name);
  }
  std::vector<ChartLine> lines;
  for (const std::string& device : devices) {
    ChartLine& line = lines.emplace_back(ChartLine{device});
    for (const Step& step : steps) line.values.push_back(plotted(step.bytes_on(device)));
  }
  return lines;
}

/// The least of 1, 2, 5, 10, 20... that is not under `least`.
int64_t round_interval(double least) {
  for (int64_t decade = 1;; decade *= 10) {
    for (const int64_t factor : {1, 2, 5}) {
      if (static_cast<double>(factor * decade) >= least) return factor * decade;
    }
  }
}

/// The ticks are whole numbers of one unit, so that none reads "4.7 MiB".
std::vector<Tick> ticks_for(int64_t least, int64_t most, Measure measure, int most_ticks) {
  constexpr std::array kUnits{" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  const bool is_bytes = measure != Measure::ObjectsSinceBaseline;
  const double room = static_cast<double>(most - least) / std::max(most_ticks - 1, 1);
  size_t power = 0;
  while (is_bytes && room > 500 * std::pow(1024.0, power)) ++power;
  const int64_t unit = int64_t{1} << (10 * power);
  const int64_t interval = unit * round_interval(room / static_cast<double>(unit));
  std::vector<Tick> ticks;
  for (int64_t value = -((interval - 1 - least) / interval) * interval;
       ticks.size() < 2 || ticks.back().value < most; value += interval) {
    const char* plus = measure == Measure::Bytes ? "" : "+";
    ticks.push_back({value, value == 0 ? "0"
                                       : fmt::format("{}{}{}", value < 0 ? "-" : plus,
                                                     format_count(std::abs(value) / unit),
                                                     is_bytes ? kUnits[power] : "")});
  }
  return ticks;
}

/// Whether two lines are in the same place from one step to the next.
bool run_together(const Chart& chart, const ChartLine& one, const ChartLine& other) {
  constexpr double kIndistinct = 0.03;  // of the height
  const auto meet = [&](size_t step) {
    return std::abs(chart.height_of(one.values[step]) - chart.height_of(other.values[step])) <
           kIndistinct;
  };
  for (size_t step = 1; step < one.values.size(); ++step) {
    if (meet(step - 1) && meet(step)) return true;
  }
  return false;
}

void widen_covered_lines(Chart& chart) {
  // The eight devices of one machine often hold the same, and must not fill the chart.
  const uint32_t margins = chart.lines.size() > 4 ? 2 : 5;
  for (size_t below = chart.lines.size(); below-- > 0;) {
    ChartLine& line = chart.lines[below];
    for (const ChartLine& above : std::span(chart.lines).subspan(below + 1)) {
      if (run_together(chart, line, above))
        line.width = std::max(line.width, above.width + margins);
    }
  }
}

}  // namespace

std::span<const Step> from_baseline(std::span<const Step> steps) {
  while (steps.size() > 1 && steps[1].is_warmup) steps = steps.subspan(1);
  return steps;
}

Measure telling_measure(std::span<const Step> steps) {
  constexpr int64_t kFaint = 10;  // a movement of under a tenth of the height
  int64_t highest = 0;
  int64_t movement = 0;
  for (const ChartLine& line : device_lines(steps)) {
    const auto [least, most] = std::ranges::minmax(line.values);
    highest = std::max(highest, most);
    movement = std::max(movement, most - least);
  }
  if (movement != 0)
    return movement < highest / kFaint ? Measure::BytesSinceBaseline : Measure::Bytes;
  const auto adds_native_memory = [](const Change& change) { return change.native_bytes > 0; };
  if (std::ranges::any_of(steps.back().changes, adds_native_memory))
    return Measure::ResidentSinceBaseline;
  const bool has_more_objects = steps.back().objects > steps.front().objects;
  return highest == 0 || has_more_objects ? Measure::ObjectsSinceBaseline : Measure::Bytes;
}

Chart make_chart(std::span<const Step> steps, Measure measure,
                 std::span<const Finding* const> findings, int most_ticks) {
  Chart chart;
  if (measure == Measure::ObjectsSinceBaseline) {
    ChartLine& line = chart.lines.emplace_back(ChartLine{"objects"});
    for (const Step& step : steps) line.values.push_back(plotted(step.objects));
  } else if (measure == Measure::ResidentSinceBaseline) {
    ChartLine& line = chart.lines.emplace_back(ChartLine{"resident"});
    for (const Step& step : steps) line.values.push_back(plotted(step.resident_bytes));
  } else {
    chart.lines = device_lines(steps);
    for (const Finding* finding : findings) {
      if (!finding->growth || finding->growth->peak_bytes == 0 ||
          finding->growth->history.size() != steps.size())
        continue;
      ChartLine& line = chart.lines.emplace_back(ChartLine{brief_holder_of(*finding), {}, true});
      for (const uint64_t bytes : finding->growth->history) line.values.push_back(plotted(bytes));
    }
  }
  int64_t least = 0;
  int64_t most = 0;
  for (ChartLine& line : chart.lines) {
    const int64_t origin = measure == Measure::Bytes ? 0 : line.values.front();
    for (int64_t& value : line.values) {
      value -= origin;
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  chart.ticks = ticks_for(least, most, measure, most_ticks);
  widen_covered_lines(chart);
  return chart;
}

double Chart::height_of(int64_t value) const {
  const int64_t least = ticks.front().value;
  return static_cast<double>(value - least) / static_cast<double>(ticks.back().value - least);
}

double place_of(std::span<const Step> steps, size_t index) {
  const uint64_t first = steps.front().number, last = steps.back().number;
  if (last <= first) return 0;
  return static_cast<double>(std::clamp(steps[index].number, first, last) - first) /
         static_cast<double>(last - first);
}

}  // namespace unpin
