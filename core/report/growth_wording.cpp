#include "report/growth_wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>

#include "base/text.h"

namespace unpin {
namespace {

std::string signed_count(int64_t count) {
  return (count < 0 ? "-" : "+") + format_count(std::abs(count));
}

std::string rate_of(double count) {
  return count >= 10 || count == std::floor(count) ? signed_count(std::llround(count))
                                                   : fmt::format("+{:.2g}", count);
}

std::string rate_of(double count, std::string_view noun) {
  return fmt::format("{} {}{}", rate_of(count), noun, count == 1 ? "" : "s");
}

/// Two digits are all that a forecast has.
uint64_t roughly(uint64_t count) {
  uint64_t scale = 1;
  while (count / scale >= 100) scale *= 10;
  return count / scale * scale;
}

std::string evidence_for(const Growth& growth) {
  const std::string steps = counted(growth.steps_without_release, "step");
  switch (growth.trend) {
    case Trend::Flat: return "";
    case Trend::Levelled:
      return growth.has_paused ? "it grew step after step, then paused, and gave nothing back"
                               : "it grew at first, then levelled off";
    case Trend::Unsure: return "it grew, but chance would explain that: run more steps";
    case Trend::Sawtooth:
      return fmt::format("a sawtooth: it rises and falls, and peaked at {} in step {}",
                         format_bytes(growth.peak_bytes), growth.peak_step);
    case Trend::Filling:
      if (growth.size_limit) return "the container is still filling";
      return "the container is still filling: see that its size limit fits in memory";
    case Trend::EndsWithCall:
      return "it grows during one call, as a KV cache does, and goes when that returns";
    case Trend::LowWater:
      return growth.steps_without_release > 2
                 ? fmt::format("its low-water mark keeps rising · no release seen in {}", steps)
                 : "its low-water mark keeps rising";
    case Trend::EveryStep: break;
  }
  if (growth.bytes > 0 && !growth.adds_buffers)
    return fmt::format("each step replaced it by a larger one · no release seen in {}", steps);
  return fmt::format("it grew at every step · no release seen in {}", steps);
}

}  // namespace

std::string_view to_string(Trend trend) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"flat", "levelled", "unsure", "sawtooth", "filling",
                                       "ends_with_call", "low_water", "every_step"});
  return kNames[raw(trend)];
}

std::string signed_bytes(int64_t bytes) {
  return bytes == 0 ? "0" : (bytes < 0 ? "-" : "+") + format_bytes(std::abs(bytes));
}

std::string describe_change(const Change& change) {
  if (change.bytes != 0) return fmt::format("{} {}", change.label, signed_bytes(change.bytes));
  if (change.native_bytes != 0)
    return fmt::format("{} {}", change.label, signed_bytes(change.native_bytes));
  if (change.objects == 0) return fmt::format("{} {}", change.label, signed_count(change.entries));
  return fmt::format("{} {} object{}", change.label, signed_count(change.objects),
                     std::abs(change.objects) == 1 ? "" : "s");
}

std::string describe_rate(const Finding& finding) {
  const Growth& growth = *finding.growth;
  std::vector<std::string> parts;
  if (growth.bytes > 0) parts.push_back(signed_bytes(std::llround(growth.bytes)) + " a step");
  if (growth.native_bytes > growth.bytes / 10)
    parts.push_back(signed_bytes(std::llround(growth.native_bytes)) + " of native memory a step");
  if (growth.entries > 0 && finding.kind == Kind::Retained && finding.first_edge() != nullptr) {
    const EdgeClass& edges = finding.first_edge()->edges;
    if (edges.is_entries() && !edges.native) {
      parts.push_back(fmt::format("{} {} a step", edges.container.label, rate_of(growth.entries)));
    }
  }
  if (growth.references > 0) parts.push_back(rate_of(growth.references, "reference") + " a step");
  const std::string size = signed_bytes(std::llround(growth.object_bytes));
  if (growth.objects > 0) {
    parts.push_back(rate_of(growth.objects, "object") +
                    (growth.bytes > 0 || growth.object_bytes < 1
                         ? " a step"
                         : fmt::format(" ({}) a step", size.substr(1))));
  } else if (growth.object_bytes > 0 && parts.empty()) {
    parts.push_back(size + " a step");
  }
  return fmt::format("{}", fmt::join(parts, " · "));
}

std::vector<std::string> describe_growth(const Finding& finding) {
  const Growth& growth = *finding.growth;
  std::vector<std::string> lines{describe_rate(finding), evidence_for(growth)};
  if (growth.size_limit) {
    lines.back() +=
        fmt::format(" · at its size limit of {} it will hold about {}",
                    format_count(*growth.size_limit), format_bytes(growth.bytes_when_full));
  }
  constexpr uint64_t kNever = 10'000'000;
  if (growth.steps_until_full.value_or(kNever) < kNever) {
    lines.back() += fmt::format(" · {} is full in about {}",
                                growth.fills == "cpu" ? "host memory" : growth.fills,
                                counted(roughly(*growth.steps_until_full), "step"));
  }
  std::erase(lines, "");
  return lines;
}

}  // namespace unpin
