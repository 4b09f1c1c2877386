#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/ids.h"
#include "target/platform.h"

namespace unpin {

/// A pointer for each page of the target's address space, found in two loads and no hashing.
template <typename T>
class PageTable {
 public:
  T* find(Address address) const {
    const uint64_t page = raw(address) >> platform::kPageBits;
    if (page >> kLeafBits >= kLeaves) return nullptr;
    const Leaf* leaf = leaves_[page >> kLeafBits].get();
    return leaf == nullptr ? nullptr : (*leaf)[page % kLeafPages];
  }

  /// Does nothing for an address outside user space.
  void set(Address address, T* value) {
    const uint64_t page = raw(address) >> platform::kPageBits;
    if (page >> kLeafBits >= kLeaves) return;
    std::unique_ptr<Leaf>& leaf = leaves_[page >> kLeafBits];
    if (!leaf) leaf = std::make_unique<Leaf>();
    (*leaf)[page % kLeafPages] = value;
  }

 private:
  static constexpr unsigned kLeafBits = 17;
  static constexpr uint64_t kLeafPages = uint64_t{1} << kLeafBits;
  static constexpr uint64_t kLeaves = uint64_t{1}
                                      << (platform::kAddressBits - platform::kPageBits - kLeafBits);
  using Leaf = std::array<T*, kLeafPages>;

  std::vector<std::unique_ptr<Leaf>> leaves_{kLeaves};
};

}  // namespace unpin
