#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "base/ids.h"
#include "capture/target/granule_table.h"

namespace unpin {

/// A set of the places in one granule where a block can start, which also numbers them.
class GranuleBits {
 public:
  static constexpr uint64_t kGrain = 16;
  static constexpr size_t kWords = kGranule / kGrain / 64;

  static uint64_t slot_of(Address address) { return raw(address) % kGranule / kGrain; }

  bool has(Address address) const {
    return (words_[slot_of(address) / 64] >> slot_of(address) % 64 & 1U) != 0;
  }

  uint64_t word(size_t index) const { return words_[index]; }

  /// How many lie before `address`.
  uint32_t rank(Address address) const {
    const uint64_t word = slot_of(address) / 64;
    const uint64_t below = (uint64_t{1} << slot_of(address) % 64) - 1;
    return (before_ >> 8 * word & 0xFFU) + std::popcount(words_[word] & below);
  }

  /// Only one that is not there yet.
  void add(Address address) {
    const uint64_t word = slot_of(address) / 64;
    words_[word] |= uint64_t{1} << slot_of(address) % 64;
    before_ += 0x01010100U << 8 * word;
  }

 private:
  static_assert(kWords == 4);

  uint32_t before_ = 0;  // a byte for each word: how many the earlier words have
  std::array<uint64_t, kWords> words_{};
};

}  // namespace unpin
