#pragma once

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

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace unpin
