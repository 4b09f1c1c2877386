#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "base/huge_pages.h"
#include "base/ids.h"
#include "capture/arch/architecture.h"

namespace unpin {

/// The bytes of address space that one entry of a GranuleTable stands for. It is a constant because
/// these tables are in the innermost loops of a capture. It is not the target's page size, but any
/// page is a whole number of granules.
inline constexpr uint64_t kGranule = 4096;

constexpr Address granule_of(Address address) { return address - raw(address) % kGranule; }

/// A pointer for each granule of the target's address space, found in two loads and no hashing. One
/// thread may set while others find.
template <typename T>
class GranuleTable {
 public:
  T* find(Address address) const {
    const uint64_t granule = raw(address) / kGranule;
    if (granule / kLeafSize >= kLeaves) return nullptr;
    T** leaf = load(root_.data<T**>()[granule / kLeafSize]);
    return leaf == nullptr ? nullptr : load(leaf[granule % kLeafSize]);
  }

  /// Does nothing for an address that is outside the user space of every processor.
  void set(Address address, T* value) {
    const uint64_t granule = raw(address) / kGranule;
    if (granule / kLeafSize >= kLeaves) return;
    T**& leaf = root_.data<T**>()[granule / kLeafSize];
    if (leaf == nullptr)
      store(leaf, leaves_.emplace_back(kLeafSize * platform::kWord).template data<T*>());
    store(leaf[granule % kLeafSize], value);
  }

 private:
  // Only the touched pages of the root cost memory, so covering more than a target has is free.
  static constexpr uint64_t kCovered = uint64_t{1} << 48U;
  static constexpr uint64_t kLeafSize = uint64_t{1} << 17U;
  static constexpr uint64_t kLeaves = kCovered / kGranule / kLeafSize;
  static_assert(std::ranges::all_of(kArchitectures, [](const Architecture& each) {
    return each.address_space_size() <= kCovered && each.page_size % kGranule == 0;
  }));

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
