#include "analysis/growth/doubts.h"

#include <fmt/format.h>

#include "base/text.h"

namespace unpin {
namespace {

/// How fast an amount rises for good; 0 if it does not.
template <typename Amount>
double lasting_rate(std::span<const Step> steps, Amount amount) {
  std::vector<Point> points;
  for (const Step& step : steps) points.push_back({step.number, amount(step)});
  const TrendFit fit = judge(points);
  return is_leak(fit.trend) ? fit.per_step : 0;
}

/// Whether one short interval has nearly all of the rise, as when malloc extends its heap once.
bool rose_at_once(std::span<const Step> steps) {
  const auto rise = [](const Step& from, const Step& to) {
    return static_cast<double>(to.resident_bytes) - static_cast<double>(from.resident_bytes);
  };
  for (size_t index = 1; index < steps.size(); ++index) {
    const Step &from = steps[index - 1], &to = steps[index];
    if (3 * (to.number - from.number) <= steps.back().number - steps.front().number &&
        4 * rise(from, to) > 3 * rise(steps.front(), steps.back()))
      return true;
  }
  return false;
}

/// Watching takes memory once, so the watched step counts as the one before it did.
double resident_rate(std::vector<Step> steps) {
  for (size_t index = 2; index < steps.size(); ++index) {
    const uint64_t usual = 2 * steps[index - 1].resident_bytes - steps[index - 2].resident_bytes;
    if (!steps[index].is_watched || steps[index].resident_bytes <= usual) continue;
    const uint64_t excess = steps[index].resident_bytes - usual;
    for (Step& later : std::span(steps).subspan(index))
      later.resident_bytes -= std::min(excess, later.resident_bytes);
  }
  if (rose_at_once(steps)) return 0;
  const double rate = lasting_rate(steps, [](const Step& step) { return step.resident_bytes; });
  // A heap takes a few steps to reach its size, so the rise must go on in the run's later half.
  const Step* middle = &steps.front();
  for (const Step& step : steps) {
    if (2 * step.number <= steps.front().number + steps.back().number) middle = &step;
  }
  const double later = static_cast<double>(steps.back().resident_bytes) -
                       static_cast<double>(middle->resident_bytes);
  return 4 * later < rate * static_cast<double>(steps.back().number - middle->number) ? 0 : rate;
}

uint64_t buffer_total(const Step& step) {
  uint64_t bytes = 0;
  for (const Step::Device& device : step.devices) bytes += device.bytes;
  return bytes;
}

/// The most that the host's buffers fell from one snapshot to the next.
uint64_t largest_fall(std::span<const Step> steps) {
  uint64_t largest = 0;
  for (size_t index = 1; index < steps.size(); ++index) {
    const uint64_t before = steps[index - 1].bytes_on("cpu");
    largest = std::max(largest, before - std::min(before, steps[index].bytes_on("cpu")));
  }
  return largest;
}

}  // namespace

std::vector<std::string> doubts_about(const Series& series, const GrowthReport& report,
                                      uint64_t min_bytes) {
  const std::span<const Step> steps = series.judged_steps();
  if (steps.size() < 3)
    return {"The run was too short to tell: it takes two steps after the warm-up."};

  double in_buffers = 0, in_objects = 0;
  for (const Finding& finding : report.findings) {
    in_buffers += finding.growth->bytes;
    // What a running call happens to hold at the last snapshot is no growth.
    if (finding.is_working_memory)
      in_buffers += static_cast<double>(finding.bytes) / static_cast<double>(report.judged_steps);
    in_objects += finding.growth->object_bytes + finding.growth->native_bytes;
  }
  // Allocators round up and keep spares, so a finding may explain up to twice its own bytes.
  const auto is_unexplained = [&](double rate, double explained) {
    return rate > 2 * explained && (rate - explained) * static_cast<double>(report.judged_steps) >=
                                       static_cast<double>(min_bytes);
  };
  const auto doubt = [&](std::string_view what, double rate) {
    return fmt::format("{} by {} {}, and no finding explains that.", what,
                       format_bytes(static_cast<uint64_t>(report.unit.from_steps(rate))),
                       report.unit.words());
  };
  std::vector<std::string> doubts;
  const double buffers = lasting_rate(steps, buffer_total);
  if (is_unexplained(buffers, in_buffers)) doubts.push_back(doubt("Buffers grow", buffers));

  const bool has_resident = std::ranges::all_of(steps, &Step::resident_bytes);
  const double resident = has_resident ? resident_rate({steps.begin(), steps.end()}) : 0;
  // Buffers may also rise in a way that is no trend of its own, as a sawtooth does.
  const double on_host = (static_cast<double>(steps.back().bytes_on("cpu")) -
                          static_cast<double>(steps.front().bytes_on("cpu"))) /
                         static_cast<double>(report.judged_steps);
  // An allocator keeps some of what comes and goes, so a rise well within that swing is no sign.
  const bool is_within_swing = 2 * resident * static_cast<double>(report.judged_steps) <
                               static_cast<double>(largest_fall(steps));
  if (!is_within_swing && is_unexplained(resident, std::max(on_host, 0.0) + in_objects))
    doubts.push_back(doubt("Resident memory grows", resident));

  const bool is_unsure = std::ranges::any_of(report.findings, [](const Finding& finding) {
    return !finding.is_minor && !finding.is_working_memory &&
           finding.growth->trend == Trend::Unsure;
  });
  if (is_unsure)
    doubts.emplace_back("The run was too short to tell whether a suspect goes on growing.");
  return doubts;
}

}  // namespace unpin
