#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "python/layout.h"
#include "target/memory.h"

namespace unpin::python {

/// A run of object pointers.
class Pointers {
 public:
  Pointers() = default;
  Pointers(Memory& memory, Address first, uint64_t count);

  uint64_t size() const { return words_.size() / platform::kWord; }
  Address operator[](uint64_t index) const { return words_.pointer(index * platform::kWord); }

 private:
  View words_;
};

/// The entries of a PyDictKeysObject. In a split table the values are elsewhere.
class DictEntries {
 public:
  DictEntries(Memory& memory, Address keys);

  uint64_t size() const { return entries_.size() / stride_; }
  uint64_t bytes() const { return entries_.size(); }
  Address key(uint64_t index) const { return entries_.pointer((index + 1) * stride_ - 16); }
  Address value(uint64_t index) const { return entries_.pointer((index + 1) * stride_ - 8); }

 private:
  View entries_;
  uint64_t stride_;
};

inline constexpr uint64_t kDictKeys = 32;
inline constexpr uint64_t kDictValues = 40;

/// Reads the contents of builtin objects. An object of the wrong type reads as empty.
class Values {
 public:
  Values(Memory& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  bool has_type_flag(Address object, uint64_t flag) const;

  /// As UTF-8, cut with an ellipsis after `limit` characters.
  std::string string(Address object, uint64_t limit = 1024) const;
  uint64_t string_size(Address object) const;
  View bytes(Address object) const;
  Pointers tuple(Address object) const;
  /// Only for an int from 0 to 2**30 - 1.
  std::optional<uint32_t> small_integer(Address object) const;
  Address globals(Address module) const;
  /// The value under a string key in a combined dict, such as a module's or a class's.
  Address lookup(Address dict, std::string_view key) const;

 private:
  Memory& memory_;
  const Layout& layout_;
};

}  // namespace unpin::python
