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
    const Slots* slots = pages_.find(address);
    // Slots hold id + 1, so that a zeroed page means None.
    return slots == nullptr ? NodeId::None : NodeId{(*slots)[slot_of(address)] - 1};
  }

  void set(Address address, NodeId node) {
    Slots* slots = pages_.find(address);
    if (slots == nullptr) {
      if (blocks_.empty() || blocks_.back().size() == kBlockPages)
        reserve_in_huge_pages(blocks_.emplace_back(), kBlockPages);
      slots = &blocks_.back().emplace_back();
      pages_.set(address, slots);
    }
    (*slots)[slot_of(address)] = raw(node) + 1;
  }

 private:
  static constexpr uint64_t kGrain = 16;
  static constexpr size_t kBlockPages = 16384;
  using Slots = std::array<uint32_t, platform::kPageSize / kGrain>;

  static uint64_t slot_of(Address address) { return raw(address) % platform::kPageSize / kGrain; }

  PageTable<Slots> pages_;
  std::vector<std::vector<Slots>> blocks_;
};

}  // namespace unpin::python
