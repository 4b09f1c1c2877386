#pragma once

#include <algorithm>
#include <array>

#include "base/arena.h"
#include "capture/target/granule_bits.h"
#include "capture/target/granule_table.h"
#include "snapshot/model.h"

namespace unpin::python {

/// The node at each address. A Page is one granule. It has a bit for each place where an object can
/// start, and the ids in that order, so the index takes about 8 bytes an object.
class NodeIndex {
 public:
  NodeId find(Address address) const {
    const Page* page = pages_.find(address);
    return page != nullptr && page->nodes.has(address) ? page->ids[page->nodes.rank(address)]
                                                       : NodeId::None;
  }

  /// A `find` waits for memory twice. These ask for each part ahead, the second once the first is
  /// in.
  void prefetch_page(Address address) const { __builtin_prefetch(pages_.find(address)); }
  /// False if there is no node.
  bool prefetch_id(Address address) const {
    const Page* page = pages_.find(address);
    if (page == nullptr) return false;
    __builtin_prefetch(page->ids + page->nodes.rank(address));
    return page->nodes.has(address);
  }

  /// Only where there is no node yet.
  void set(Address address, NodeId node) {
    Page& page = page_at(address);
    if (page.count == page.room) grow(page);
    const uint32_t rank = page.nodes.rank(address);
    for (uint32_t index = page.count++; index > rank; --index)
      page.ids[index] = page.ids[index - 1];
    page.ids[rank] = node;
    page.nodes.add(address);
  }

  /// Marks memory that is part of some node without being one.
  void claim(Address address) {
    const uint64_t slot = GranuleBits::slot_of(address);
    page_at(address).claimed[slot / 64] |= uint64_t{1} << slot % 64;
  }

  /// Whether a node or a claim starts in the first `bytes` from `address`.
  bool is_taken(Address address, uint64_t bytes = 1) const {
    for (uint64_t left = (bytes + GranuleBits::kGrain - 1) / GranuleBits::kGrain; left != 0;) {
      const uint64_t slot = GranuleBits::slot_of(address), count = std::min(left, 64 - slot % 64);
      const Page* page = pages_.find(address);
      const uint64_t taken =
          page == nullptr ? 0 : page->nodes.word(slot / 64) | page->claimed[slot / 64];
      if (taken >> slot % 64 << (64 - count) != 0) return true;
      left -= count;
      address = address + count * GranuleBits::kGrain;
    }
    return false;
  }

 private:
  struct Page {
    NodeId* ids = nullptr;
    uint16_t count = 0;
    uint16_t room = 0;
    GranuleBits nodes;
    std::array<uint64_t, GranuleBits::kWords> claimed{};
  };

  Page& page_at(Address address) {
    Page* page = pages_.find(address);
    return page != nullptr ? *page : add_page(address);
  }
  Page& add_page(Address address);
  void grow(Page& page);

  GranuleTable<Page> pages_;
  Arena arena_;
};

}  // namespace unpin::python
