#include "report/growth_wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>

#include "analysis/diagnosis/holder_names.h"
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

std::string_view entries_for(double count) { return std::abs(count) == 1 ? "entry" : "entries"; }

/// Two digits are all that a forecast has.
uint64_t roughly(uint64_t count) {
  uint64_t scale = 1;
  while (count / scale >= 100) scale *= 10;
  return count / scale * scale;
}

std::string evidence_for(const Growth& growth) {
  const std::string steps = describe_span(growth.steps_without_release, growth.unit);
  switch (growth.trend) {
    case Trend::Flat: return "";
    case Trend::Levelled:
      return growth.has_paused ? "it grew step after step, then paused, and gave nothing back"
                               : "it grew at first, then levelled off";
    case Trend::Unsure: return "it grew, but too few times to tell: run more steps";
    case Trend::Sawtooth:
      return fmt::format("it rises and falls again, and peaked at {} in step {}",
                         format_bytes(growth.peak_bytes), growth.peak_step);
    case Trend::Filling:
      if (growth.size_limit) return "the container is still filling";
      return "the container is still filling: see that its size limit fits in memory";
    case Trend::EndsWithCall:
      return "it grows during one call, as a KV cache does, and goes when that returns";
    case Trend::LowWater:
      return growth.steps_without_release > 2
                 ? fmt::format("it grew again and again · no release seen in {}", steps)
                 : "it rises and falls, but keeps more each time";
    case Trend::EveryStep: break;
  }
  if (growth.bytes > 0 && !growth.adds_buffers)
    return fmt::format("it keeps being replaced by a larger one · no release seen in {}", steps);
  // Snapshots may be many steps apart, and then say nothing of each step.
  const bool saw_each_step =
      !growth.unit.is_minute() && growth.history.size() == growth.steps_without_release + 1;
  return fmt::format("it {} · no release seen in {}",
                     saw_each_step ? "grew at every step" : "kept growing", steps);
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

std::string describe_byte_rate(double per_step, RateUnit unit) {
  return fmt::format("{} {}", signed_bytes(std::llround(unit.from_steps(per_step))), unit.words());
}

std::string describe_span(uint64_t steps, RateUnit unit) {
  if (!unit.is_minute()) return counted(steps, "step");
  const auto seconds =
      static_cast<uint64_t>(std::ceil(static_cast<double>(steps) * unit.seconds_per_step));
  return seconds < 120 ? counted(seconds, "second") : counted(roughly(seconds / 60), "minute");
}

std::string name_of(const Change& change) {
  return change.brief_label.empty() ? fold_subscripts(change.label) : change.brief_label;
}

std::string amount_of(const Change& change) {
  if (change.bytes != 0) return signed_bytes(change.bytes);
  if (change.native_bytes != 0) return signed_bytes(change.native_bytes);
  if (change.objects == 0) {
    return fmt::format("{} {}", signed_count(change.entries),
                       entries_for(static_cast<double>(change.entries)));
  }
  return fmt::format("{} object{}", signed_count(change.objects),
                     std::abs(change.objects) == 1 ? "" : "s");
}

std::string describe_change(const Change& change) {
  return fmt::format("{} {}", name_of(change), amount_of(change));
}

std::string describe_rate(const Finding& finding) {
  const Growth& growth = *finding.growth;
  const RateUnit unit = growth.unit;
  std::vector<std::string> parts;
  const auto add = [&](const std::string& amount) {
    parts.push_back(fmt::format("{} {}", amount, unit.words()));
  };
  if (growth.bytes > 0) parts.push_back(describe_byte_rate(growth.bytes, unit));
  if (growth.native_bytes > growth.bytes / 10)
    add(signed_bytes(std::llround(unit.from_steps(growth.native_bytes))) + " of native memory");
  if (growth.entries > 0 && finding.kind == Kind::Retained && finding.first_edge() != nullptr) {
    const EdgeClass& edges = finding.first_edge()->edges;
    const double entries = unit.from_steps(growth.entries);
    if (edges.is_entries() && !edges.native) {
      add(fmt::format("{} {} {}", fold_subscripts(edges.container.label), rate_of(entries),
                      entries_for(entries)));
    }
  }
  if (growth.references > 0) add(rate_of(unit.from_steps(growth.references), "reference"));
  // Beside buffers, the few objects that wrap them are noise.
  const bool objects_count = growth.bytes <= 0 || growth.object_bytes > growth.bytes / 10;
  const auto object_bytes =
      static_cast<uint64_t>(std::llround(std::max(unit.from_steps(growth.object_bytes), 0.0)));
  if (growth.objects > 0 && objects_count) {
    add(rate_of(unit.from_steps(growth.objects), "object") +
        (object_bytes == 0 ? "" : fmt::format(" ({})", format_bytes(object_bytes))));
  } else if (object_bytes != 0 && parts.empty()) {
    add("+" + format_bytes(object_bytes));
  }
  return fmt::format("{}", fmt::join(parts, " · "));
}

std::string summarise_growth(const Finding& finding) {
  const Growth& growth = *finding.growth;
  if (growth.trend == Trend::Sawtooth)
    return "rises and falls, up to " + format_bytes(growth.peak_bytes);
  if (growth.all_bytes() < 1) return describe_rate(finding);
  return fmt::format("{}{}", describe_byte_rate(growth.all_bytes(), growth.unit),
                     growth.trend == Trend::EndsWithCall ? " until its call returns" : "");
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
                                describe_span(roughly(*growth.steps_until_full), growth.unit));
  }
  std::erase(lines, "");
  return lines;
}

}  // namespace unpin
