#pragma once

#include "capture/target/memory.h"

namespace unpin::native_search {

/// A first test of a word, in one comparison, that spares the lookup of most numbers.
class PointerFilter {
 public:
  explicit PointerFilter(const Architecture& architecture)
      : span_(architecture.address_space_size() - kLowest) {}

  bool operator()(uint64_t word) const { return word - kLowest < span_; }

 private:
  static constexpr uint64_t kLowest = uint64_t{64} << 10U;  // the usual vm.mmap_min_addr

  uint64_t span_;
};

/// Whether samples show a large block of numbers, such as a tensor of a library that is not known.
/// Zeros prove nothing.
bool is_plain_data(Memory& memory, AddressRange words);

}  // namespace unpin::native_search
