#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace unpin {

/// How an amount moved over the steps after the warm-up.
enum class Trend : uint8_t {
  Flat,
  Levelled,      // it rose and then stopped
  Unsure,        // it rose, but chance would explain that
  Sawtooth,      // it rises and is given back
  Filling,       // it grows in a container with a size limit
  EndsWithCall,  // it grew during one call, which returned
  LowWater,      // the least that it falls back to keeps rising
  EveryStep,
};

constexpr bool is_leak(Trend trend) {
  return trend == Trend::LowWater || trend == Trend::EveryStep;
}

/// Whether it rose time after time, even if it was given back or will stop.
constexpr bool rises_repeatedly(Trend trend) {
  return trend != Trend::Flat && trend != Trend::Levelled && trend != Trend::Unsure;
}

/// What rates are told in: steps, or minutes where a step is only an interval of the clock.
struct RateUnit {
  double seconds_per_step = 0;  // 0 for real steps

  bool is_minute() const { return seconds_per_step > 0; }
  double from_steps(double per_step) const {
    return is_minute() ? per_step * 60 / seconds_per_step : per_step;
  }
  std::string_view words() const { return is_minute() ? "a minute" : "a step"; }
};

/// What a series of steps showed of one finding. Rates are for one step.
struct Growth {
  Trend trend = Trend::Flat;
  double bytes = 0;
  double entries = 0;
  double objects = 0;
  double object_bytes = 0;
  double references = 0;
  bool adds_buffers = false;  // and does not only replace them by larger ones
  uint64_t steps_without_release = 0;
  uint64_t peak_bytes = 0;
  uint64_t peak_step = 0;
  std::vector<uint64_t> history;  // its bytes in each snapshot from the baseline on
  bool has_paused = false;  // it levelled off after several rises, and never gave anything back
  std::optional<uint64_t> size_limit;  // of the container that it grows in, in entries
  uint64_t bytes_when_full = 0;        // at that limit, with its objects
  std::string fills;                   // the device that `steps_until_full` is about
  std::optional<uint64_t> steps_until_full;
  double native_bytes = 0;
  RateUnit unit;

  double all_bytes() const { return bytes + object_bytes + native_bytes; }
};

}  // namespace unpin
