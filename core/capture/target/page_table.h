#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "base/huge_pages.h"
#include "base/ids.h"
#include "capture/arch/platform.h"

namespace unpin {

/// A pointer for each page of the target's address space, found in two loads and no hashing. One
/// thread may set while others find.
template <typename T>
class PageTable {
 public:
  T* find(Address address) const {
    const uint64_t page = raw(address) >> platform::kPageBits;
    if (page >> kLeafBits >= kLeaves) return nullptr;
    T** leaf = load(root_.data<T**>()[page >> kLeafBits]);
    return leaf == nullptr ? nullptr : load(leaf[page % kLeafPages]);
  }

  /// Does nothing for an address outside user space.
  void set(Address address, T* value) {
    const uint64_t page = raw(address) >> platform::kPageBits;
    if (page >> kLeafBits >= kLeaves) return;
    T**& leaf = root_.data<T**>()[page >> kLeafBits];
    if (leaf == nullptr)
      store(leaf, leaves_.emplace_back(kLeafPages * platform::kWord).template data<T*>());
    store(leaf[page % kLeafPages], value);
  }

 private:
  static constexpr unsigned kLeafBits = 17;
  static constexpr uint64_t kLeafPages = uint64_t{1} << kLeafBits;
  static constexpr uint64_t kLeaves = uint64_t{1}
                                      << (platform::kAddressBits - platform::kPageBits - kLeafBits);

  template <typename Pointer>
  static Pointer load(Pointer& slot) {
    return std::atomic_ref(slot).load(std::memory_order_acquire);
  }
  template <typename Pointer>
  static void store(Pointer& slot, Pointer value) {
    std::atomic_ref(slot).store(value, std::memory_order_release);
  }

  ZeroPages root_{kLeaves * platform::kWord};
  std::vector<ZeroPages> leaves_;
};

}  // namespace unpin
