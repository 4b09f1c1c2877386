#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "capture/python/layout.h"
#include "capture/target/memory.h"

namespace unpin::python {

/// No container is this long; the limit keeps a damaged count from overflowing a product.
inline constexpr uint64_t kLongest = uint64_t{1} << 40U;

/// A run of object pointers.
class Pointers {
 public:
  Pointers() = default;
  Pointers(Memory& memory, Address first, uint64_t count)
      : words_(count < kLongest ? memory.view(first, count * platform::kWord) : View()) {}

  uint64_t size() const { return words_.size() / platform::kWord; }
  Address operator[](uint64_t index) const { return words_.pointer(index * platform::kWord); }

 private:
  View words_;
};

/// The entries of a PyDictKeysObject. In a split table the values are elsewhere.
class DictEntries {
 public:
  DictEntries(Memory& memory, const Layout& layout, Address keys);

  uint64_t size() const { return stride_ == 16 ? entries_.size() / 16 : entries_.size() / 24; }
  uint64_t bytes() const { return entries_.size(); }
  Address key(uint64_t index) const { return entries_.pointer((index + 1) * stride_ - 16); }
  Address value(uint64_t index) const { return entries_.pointer((index + 1) * stride_ - 8); }

 private:
  View entries_;
  uint64_t stride_;
};

inline constexpr uint64_t kStringState = 32;
inline constexpr uint64_t kDictKeys = 32;
inline constexpr uint64_t kDictValues = 40;

/// Reads the fields and contents of objects. An object of the wrong type reads as empty.
class Values {
 public:
  Values(Memory& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  /// What the offsets of an object's fields count from.
  Address body(Address object) const { return object + layout_.longer_header; }
  template <typename T>
  T get(Address object, uint64_t offset) const {
    return memory_.get<T>(body(object) + offset);
  }
  uint64_t word(Address object, uint64_t offset) const { return get<uint64_t>(object, offset); }
  Address field(Address object, uint64_t offset) const { return get<Address>(object, offset); }

  Address type_of(Address object) const { return field(object, abi::kType); }
  bool has_type_flag(Address object, uint64_t flag) const;
  std::string type_name(Address type) const { return memory_.c_string(field(type, abi::kTpName)); }
  /// The type's tp_basicsize, as the size of an instance's body.
  uint64_t basic_size(Address type) const { return in_body(word(type, abi::kTpBasicSize)); }
  /// An offset that the target states, made to count from the body. Zero stays zero.
  uint64_t in_body(uint64_t offset) const {
    return static_cast<int64_t>(offset) > 0 ? offset - layout_.longer_header : offset;
  }

  /// The text of a str as UTF-8, cut with an ellipsis after `limit` characters.
  std::string string(Address object, uint64_t limit = 1024) const;
  uint64_t string_size(Address object) const;
  View bytes(Address object) const;
  Pointers tuple(Address object) const;
  /// The value of an int from 0 to 2**30 - 1, and nothing for any other.
  std::optional<uint32_t> small_integer(Address object) const;
  /// The value of an int from 2**30 to 2**60 - 1, which is where addresses are.
  std::optional<uint64_t> two_digit_integer(Address object) const;
  Address globals(Address module) const;
  DictEntries entries(Address dict) const { return {memory_, layout_, field(dict, kDictKeys)}; }
  /// The value under a string key in a combined dict, such as a module's or a class's.
  Address lookup(Address dict, std::string_view key) const;
  /// Whether it looks like the table of interned strings, whose references are not counted.
  bool is_like_interned_strings(Address dict) const;

 private:
  Memory& memory_;
  const Layout& layout_;
};

}  // namespace unpin::python
