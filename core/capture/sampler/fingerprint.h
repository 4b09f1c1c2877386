#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "capture/python/layout.h"

namespace unpin::sampler {

/// Tells a code object from a later one at the same address, by its file, name, first line and the
/// start of its line table. The sampler and the reader both compute it, each with its own
/// `word_at(address)`. The top bit is set, so that the word which ends in it is no address.
template <typename WordAt>
uint32_t fingerprint_of(const python::Layout& layout, uint64_t code, WordAt word_at) {
  constexpr uint64_t kMultiplier = 0x9e37'79b9'7f4a'7c15;
  constexpr uint64_t kLongestText = 256, kLongestTable = 32;
  const auto body_in = [&](uint64_t field) {
    return word_at(code + layout.longer_header + field) + layout.longer_header;
  };
  uint64_t sum =
      static_cast<uint32_t>(word_at(code + layout.longer_header + layout.code.first_line));
  // The last word overlaps the one before it, or the header, as the bytes after the end are
  // undefined.
  const auto add = [&](uint64_t body, uint64_t data, uint64_t longest) {
    const uint64_t length = word_at(body + python::abi::kSize);
    const uint64_t size = std::min(length, longest);
    for (uint64_t at = 0; at + 8 < size; at += 8)
      sum = std::rotl(sum, 7) + word_at(body + data + at);
    if (size != 0) sum += word_at(body + data + size - 8) >> (size < 8 ? 64 - 8 * size : 0);
    sum = (std::rotl(sum, 32) ^ length) * kMultiplier;
  };
  for (const uint64_t field : {layout.code.file, layout.code.name}) {
    constexpr uint64_t kState = 32, kCompactAscii = 0b11000;
    const uint64_t text = body_in(field);
    const uint64_t state = word_at(text + kState) >> layout.string.kind_bit;
    const bool is_ascii = (state & kCompactAscii) == kCompactAscii;
    // A string that is not compact has its characters elsewhere.
    const bool is_compact = (state & 0b01000U) != 0;
    add(text, is_ascii ? layout.string.ascii_data : layout.string.compact_data,
        is_compact ? kLongestText : 0);
  }
  add(body_in(layout.code.line_table), python::abi::kBytesData, kLongestTable);
  return static_cast<uint32_t>(sum >> 32U) | 1U << 31U;
}

}  // namespace unpin::sampler
