#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "base/ids.h"

namespace unpin {

/// Bytes of the target. A read past the end gives zero, so damaged sizes cannot reach our memory.
class View {
 public:
  View() = default;
  explicit View(std::span<const std::byte> bytes) : bytes_(bytes) {}

  explicit operator bool() const { return !bytes_.empty(); }
  size_t size() const { return bytes_.size(); }

  template <typename T>
  T get(uint64_t offset) const {
    T value{};
    if (offset < bytes_.size() && sizeof(T) <= bytes_.size() - offset) {
      std::memcpy(&value, bytes_.data() + offset, sizeof(T));
    }
    return value;
  }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }
  uint64_t word(uint64_t offset) const { return get<uint64_t>(offset); }
  Address pointer(uint64_t offset) const { return get<Address>(offset); }

  /// Calls `visit(offset, word)` for each whole word that is not zero, in order. A library's data
  /// and the unused ends of blocks are mostly zeros, which this passes a cache line at a time.
  template <typename Visit>
  void for_each_nonzero_word(Visit visit) const {
    constexpr size_t kWord = sizeof(uint64_t), kLine = 8 * kWord;
    const std::span<const std::byte> bytes = bytes_;
    const auto word_at = [bytes](size_t offset) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data() + offset, kWord);
      return word;
    };
    for (size_t line = 0; line + kWord <= bytes.size(); line += kLine) {
      const size_t end = std::min(line + kLine, bytes.size() / kWord * kWord);
      if (end == line + kLine) {
        uint64_t any = 0;
        for (size_t offset = 0; offset < kLine; offset += kWord) any |= word_at(line + offset);
        if (any == 0) continue;
      }
      for (size_t offset = line; offset < end; offset += kWord) {
        if (const uint64_t word = word_at(offset); word != 0) visit(offset, word);
      }
    }
  }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace unpin
