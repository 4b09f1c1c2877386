#pragma once

#include <absl/container/flat_hash_map.h>

#include "ledger/heap_map.h"
#include "python/walker.h"

namespace unpin::ledger {

/// Recognises the pointers of CPython and of binding libraries that are known to own nothing.
class NonOwners {
 public:
  NonOwners(python::Walker& walker, const HeapMap& heap)
      : walker_(walker),
        memory_(walker.memory()),
        heap_(heap),
        interpreters_(walker.python().states(memory_)) {}

  /// Whether the pointer to `target` that is stored at `pointer` is one.
  bool includes(NodeId target, Address pointer) {
    return is_in_instance_table(target, pointer) || is_in_free_list(target, pointer);
  }

  /// Whether a pybind11 instance only refers to its C++ object.
  bool only_refers(NodeId instance);

 private:
  bool is_pybind11(NodeId node);
  bool is_in_instance_table(NodeId target, Address pointer);
  bool may_be_in_free_list(Address pointer) const;
  bool is_in_free_list(NodeId target, Address pointer);

  python::Walker& walker_;
  Memory& memory_;
  const HeapMap& heap_;
  std::vector<Address> interpreters_;
  absl::flat_hash_map<ClassId, bool> is_pybind11_;
};

}  // namespace unpin::ledger
