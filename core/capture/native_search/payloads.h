#pragma once

#include <span>
#include <vector>

#include "capture/cpp/rtti.h"
#include "capture/native_search/pointer_search.h"

namespace unpin::native_search {

/// Whose a block is: a node's, a library's, or neither.
struct BlockHolder {
  NodeId node = NodeId::None;
  uint32_t library = kNone;  // into HeapMap::libraries()
};

/// What was charged to whom. The first three are by visit.
struct Charges {
  std::vector<uint32_t> parents_first;
  std::vector<uint64_t> bytes_below;  // its own among them
  std::vector<BlockHolder> holders;
  std::vector<std::pair<AddressRange, NodeId>> mappings;  // ascending
};

/// Fills in the snapshot's payloads: each block goes to the object that alone reaches it. Large
/// blocks that several objects reach get a node of their own, which those objects hold. What lies
/// in `buffers` is counted elsewhere. Both lists of ranges ascend.
Charges charge_payloads(python::Walker& walker, cpp::Rtti& rtti, const malloc::HeapMap& heap,
                        const PointerSearch& search, std::span<const AddressRange> buffers,
                        std::span<const AddressRange> shared_memory);

}  // namespace unpin::native_search
