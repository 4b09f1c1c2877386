#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace unpin::sampler {

/// Follows the bytes in use on one device, and says at which allocations a snapshot is worth its
/// pause. A peak is known only once it has passed, so there are two rules:
///
/// - In a climb, stop whenever the level is a quarter above the last snapshot. That bounds what is
///   missed of a peak that happens once.
/// - Remember the place of each record that the level has since fallen from, and stop when that
///   place sets the record again. That meets the peak of a loop exactly.
class PeakWatch {
 public:
  struct Verdict {
    bool wants_snapshot = false;
    bool has_recurred = false;  // the record has come again, at the same place and level
  };

  uint64_t high() const { return high_; }

  /// `place` stands for the code that asks for the block.
  Verdict allocate(uint64_t bytes, uint64_t place) {
    level_ += bytes;
    turnover_ += bytes;
    Verdict verdict{.wants_snapshot = level_ >= seen_ + seen_ / 4 + kLeastClimb};
    const uint64_t tolerance = high_ / kPrecision;
    if (level_ + tolerance >= high_ && level_ >= kLeastPeak) {
      const bool is_in_climb = shallow_.is_at(place) && shallow_.level > deep_.level;
      const Crest& crest = deep_.is_at(place) && !is_in_climb ? deep_ : shallow_;
      verdict.wants_snapshot |= crest.is_at(place) && takes_turn(crest);
      // Like layers reach the same level within one step, but soon after each other.
      verdict.has_recurred =
          crest.is_at(place) && level_ <= crest.level + tolerance && turnover_ >= high_ / 2;
    }
    if (level_ > high_ + tolerance || verdict.has_recurred) turnover_ = 0;
    if (level_ > high_) {
      high_ = level_;
      place_of_high_ = place;
    }
    if (verdict.wants_snapshot) seen_ = level_;
    return verdict;
  }

  void free(uint64_t bytes) {
    level_ -= bytes;
    const uint64_t dip = high_ - level_;
    if (dip < high_ / 50) return;
    Crest& crest = dip >= high_ / 4 ? deep_ : shallow_;
    crest = {place_of_high_, high_, crest.level == high_ ? std::max(crest.dip, dip) : dip};
  }

 private:
  static constexpr uint64_t kLeastClimb = 8U << 20U, kLeastPeak = 1U << 20U, kPrecision = 512;

  /// A record, and how far the level fell after it.
  struct Crest {
    uint64_t place = 0;
    uint64_t level = 0;
    uint64_t dip = 0;

    bool is_at(uint64_t other) const { return level != 0 && place == other; }
  };

  /// Each stop must gain more than the last, or a climb through like layers would stop at each.
  /// Dips of different sizes count apart, so that those do not use up the turns of whole steps.
  bool takes_turn(const Crest& crest) {
    const bool is_deep = &crest == &deep_;
    uint8_t& turns = turns_[is_deep ? 0 : std::bit_width(crest.dip)];
    if (level_ <= seen_ + (seen_ / kPrecision << turns)) return false;
    turns += is_deep ? 1 : 2;
    return true;
  }

  uint64_t level_ = 0;
  uint64_t high_ = 0;
  uint64_t place_of_high_ = 0;
  uint64_t seen_ = 0;      // the level of the last snapshot
  uint64_t turnover_ = 0;  // allocated since the record
  Crest deep_;
  Crest shallow_;
  std::array<uint8_t, 65> turns_{};
};

}  // namespace unpin::sampler
