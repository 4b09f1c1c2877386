#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstdint>
#include <ctime>

#include "table.h"

namespace unpin::sampler {

/// Picks one thread's samples. Each byte has the same chance to be picked, and its block with it,
/// so the gaps between picks are exponential, as in tcmalloc.
template <uint64_t Interval>
class Countdown {
 public:
  /// True if the block is certainly not picked. Otherwise, and at first, `picks` must decide.
  bool skips(uint64_t size) {
    if (size >= Interval) [[unlikely]]
      return false;
    position_ += static_cast<int64_t>(size);
    return position_ < 0;
  }

  bool picks(uint64_t size) {
    if (size >= Interval) return true;
    if (!has_started()) {
      timespec now{};
      // A sanitizer replaces clock_gettime, and allocates before that can be called.
      ::syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
      random_ = (address_of(this) ^ now.tv_nsec) * kHashMultiplier | 1U;
      position_ = -gap();
      if (skips(size)) return false;
    }
    position_ = -gap();
    return true;
  }

  bool has_started() const { return random_ != 0; }

 private:
  /// Of a number from 1 up, to within 1e-5. The sampler does not link libm.
  static double logarithm(double number) {
    constexpr double kLogOfTwo = 0.693'147'180'559'945;
    constexpr uint64_t kFractionBits = 52, kBias = 1023;
    const auto bits = std::bit_cast<uint64_t>(number);
    const uint64_t exponent = (bits >> kFractionBits) - kBias;
    const auto rest = std::bit_cast<double>(bits - (exponent << kFractionBits));
    const double ratio = (rest - 1) / (rest + 1), square = ratio * ratio;
    return static_cast<double>(exponent) * kLogOfTwo +
           2 * ratio * (1 + square * (1. / 3 + square * (1. / 5 + square / 7)));
  }

  int64_t gap() {
    random_ ^= random_ << 13U;
    random_ ^= random_ >> 7U;
    random_ ^= random_ << 17U;
    const auto uniform = static_cast<double>((random_ >> 32U) + 1);
    return 1 + static_cast<int64_t>(Interval * logarithm(0x1p32 / uniform));
  }

  int64_t position_ = 0;  // from the next byte to pick; negative, so it looks like no address
  uint64_t random_ = 0;
};

}  // namespace unpin::sampler
