#include "layout/chart.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <set>

#include "base/text.h"

namespace unpin::gui {
namespace {

// No real amount comes near it, and the sums of an axis then cannot overflow.
constexpr uint64_t kLargestAmount = uint64_t{1} << 59U;

int64_t plotted(uint64_t amount) { return static_cast<int64_t>(std::min(amount, kLargestAmount)); }

std::vector<Curve> device_curves(std::span<const Step> steps) {
  std::set<std::string> devices;
  for (const Step& step : steps) {
    for (const Step::Device& device : step.devices) devices.insert(device.name);
  }
  std::vector<Curve> curves;
  for (const std::string& device : devices) {
    Curve& curve = curves.emplace_back(Curve{device});
    for (const Step& step : steps) curve.values.push_back(plotted(step.bytes_on(device)));
  }
  return curves;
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

}  // namespace

int64_t round_interval(double least) {
  for (int64_t decade = 1;; decade *= 10) {
    for (const int64_t factor : {1, 2, 5}) {
      if (static_cast<double>(factor * decade) >= least) return factor * decade;
    }
  }
}

Measure telling_measure(std::span<const Step> steps) {
  constexpr int64_t kFaint = 10;  // a movement of under a tenth of the height
  int64_t highest = 0;
  int64_t movement = 0;
  for (const Curve& curve : device_curves(steps)) {
    const auto [least, most] = std::ranges::minmax(curve.values);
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

Chart make_chart(std::span<const Step> steps, Measure measure, const Finding* finding,
                 int most_ticks) {
  Chart chart;
  if (measure == Measure::ObjectsSinceBaseline) {
    Curve& curve = chart.curves.emplace_back(Curve{"objects"});
    for (const Step& step : steps) curve.values.push_back(plotted(step.objects));
  } else if (measure == Measure::ResidentSinceBaseline) {
    Curve& curve = chart.curves.emplace_back(Curve{"resident"});
    for (const Step& step : steps) curve.values.push_back(plotted(step.resident_bytes));
  } else {
    chart.curves = device_curves(steps);
    if (finding != nullptr && finding->growth && finding->growth->peak_bytes != 0 &&
        finding->growth->history.size() == steps.size()) {
      Curve& curve = chart.curves.emplace_back(Curve{holder_of(*finding), {}, true});
      for (const uint64_t bytes : finding->growth->history) curve.values.push_back(plotted(bytes));
    }
  }
  int64_t least = 0;
  int64_t most = 0;
  for (Curve& curve : chart.curves) {
    const int64_t origin = measure == Measure::Bytes ? 0 : curve.values.front();
    for (int64_t& value : curve.values) {
      value -= origin;
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  chart.ticks = ticks_for(least, most, measure, most_ticks);
  return chart;
}

}  // namespace unpin::gui
