#include "report/text/live_table.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "base/text.h"
#include "report/growth_wording.h"

namespace unpin {
namespace {

uint64_t tensor_bytes_in(const Step& step) {
  uint64_t bytes = 0;
  for (const Step::Device& device : step.devices) bytes += device.bytes;
  return bytes;
}

/// Empty if no holder has more than it had.
std::string fastest_holder(std::span<const Step> steps) {
  std::map<std::string, int64_t> gains;
  for (const Step& step : steps.subspan(1)) {
    for (const Change& change : step.changes)
      gains[name_of(change)] += change.bytes + change.native_bytes;
  }
  const auto most =
      std::ranges::max_element(gains, {}, [](const auto& gain) { return gain.second; });
  return most == gains.end() || most->second <= 0 ? "" : most->first;
}

}  // namespace

std::vector<std::string> live_table(std::span<const WatchedProcess> processes,
                                    double seconds_per_step) {
  size_t width = std::string_view("PROCESS").size();
  for (const WatchedProcess& process : processes) width = std::max(width, process.name.size());
  const auto row = [&](const auto&... cells) {
    return fmt::format("{1:<{0}}  {2:>10} {3:>11}  {4:>10} {5:>11}  {6}", width, cells...);
  };
  std::vector<std::string> lines{
      row("PROCESS", "BUFFERS", "A MINUTE", "RESIDENT", "A MINUTE", "GROWS MOST")};
  for (const auto& [name, steps] : processes) {
    const Step &first = steps.front(), &last = steps.back();
    const double minutes = static_cast<double>(last.number - first.number) * seconds_per_step / 60;
    const auto rate = [&](uint64_t before, uint64_t now) {
      const double gain = static_cast<double>(now) - static_cast<double>(before);
      return minutes > 0 ? signed_bytes(std::llround(gain / minutes)) : "";
    };
    lines.push_back(row(name, format_bytes(tensor_bytes_in(last)),
                        rate(tensor_bytes_in(first), tensor_bytes_in(last)),
                        format_bytes(last.resident_bytes),
                        rate(first.resident_bytes, last.resident_bytes), fastest_holder(steps)));
  }
  return lines;
}

}  // namespace unpin
