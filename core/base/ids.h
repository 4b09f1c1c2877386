#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

namespace unpin {

/// An address in the target, never a pointer of our own.
enum class Address : uint64_t { Null = 0 };

template <typename Enum>
  requires std::is_enum_v<Enum>
constexpr auto raw(Enum value) {
  return static_cast<std::underlying_type_t<Enum>>(value);
}

constexpr Address operator+(Address address, uint64_t bytes) {
  return Address{raw(address) + bytes};
}
constexpr Address operator-(Address address, uint64_t bytes) {
  return Address{raw(address) - bytes};
}

/// Every 32-bit id and index uses its largest value for "none".
inline constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

/// The ids in [first, last), for range-based loops.
template <typename Id>
class IdRange {
 public:
  struct Iterator {
    uint32_t value;
    Id operator*() const { return Id{value}; }
    Iterator& operator++() {
      ++value;
      return *this;
    }
    bool operator==(const Iterator&) const = default;
  };

  IdRange(uint32_t first, uint32_t last) : first_(first), last_(last) {}
  Iterator begin() const { return {first_}; }
  Iterator end() const { return {last_}; }
  uint32_t size() const { return last_ - first_; }

 private:
  uint32_t first_;
  uint32_t last_;
};

/// A vector that only its own kind of id can index.
template <typename Id, typename T>
class Column {
 public:
  Column() = default;
  explicit Column(size_t size, const T& value = T{}) : values_(size, value) {}

  T& operator[](Id id) { return values_[raw(id)]; }
  const T& operator[](Id id) const { return values_[raw(id)]; }
  Id add(T value) {
    values_.push_back(std::move(value));
    return Id{size() - 1};
  }
  bool contains(Id id) const { return raw(id) < values_.size(); }
  uint32_t size() const { return static_cast<uint32_t>(values_.size()); }
  IdRange<Id> ids() const { return {0, size()}; }
  std::vector<T>& values() { return values_; }
  const std::vector<T>& values() const { return values_; }

 private:
  std::vector<T> values_;
};

/// A set of the single-bit values of `Enum`.
template <typename Enum>
class Flags {
 public:
  constexpr Flags() = default;
  constexpr Flags(Enum flag) : bits_(raw(flag)) {}

  constexpr bool has(Enum flag) const { return (bits_ & raw(flag)) != 0; }
  constexpr Flags& set(Enum flag, bool when = true) {
    if (when) bits_ |= raw(flag);
    return *this;
  }
  constexpr auto bits() const { return bits_; }

 private:
  std::underlying_type_t<Enum> bits_ = 0;
};

}  // namespace unpin
