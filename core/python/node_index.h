#pragma once

#include <array>
#include <vector>

#include "base/huge_pages.h"
#include "graph/model.h"
#include "target/page_table.h"

namespace unpin::python {

/// The node at each address. No object is under 16 bytes, so each has a slot of its own.
class NodeIndex {
 public:
  NodeId find(Address address) const {
    // Slots hold id + 1, so that a zeroed page means None.
    const uint32_t value = value_at(address);
    return value == kClaimed ? NodeId::None : NodeId{value - 1};
  }
  void set(Address address, NodeId node) { slot_at(address) = raw(node) + 1; }

  /// Marks memory that is part of some node without being one.
  void claim(Address address) {
    if (value_at(address) == 0) slot_at(address) = kClaimed;
  }
  bool is_taken(Address address) const { return value_at(address) != 0; }

 private:
  static constexpr uint32_t kClaimed = kNone;
  static constexpr uint64_t kGrain = 16;
  static constexpr size_t kBlockPages = 16384;
  using Slots = std::array<uint32_t, platform::kPageSize / kGrain>;

  static uint64_t slot_of(Address address) { return raw(address) % platform::kPageSize / kGrain; }

  uint32_t value_at(Address address) const {
    const Slots* slots = pages_.find(address);
    return slots == nullptr ? 0 : (*slots)[slot_of(address)];
  }

  uint32_t& slot_at(Address address) {
    Slots* slots = pages_.find(address);
    if (slots == nullptr) {
      if (blocks_.empty() || blocks_.back().size() == kBlockPages)
        reserve_in_huge_pages(blocks_.emplace_back(), kBlockPages);
      slots = &blocks_.back().emplace_back();
      pages_.set(address, slots);
    }
    return (*slots)[slot_of(address)];
  }

  PageTable<Slots> pages_;
  std::vector<std::vector<Slots>> blocks_;
};

}  // namespace unpin::python
