#pragma once

#include <vector>

#include "capture/malloc/heap_map.h"
#include "capture/python/walker.h"

namespace unpin::native_search {

/// Recognises the pointers of CPython and of binding libraries that are known to own nothing.
class NonOwners {
 public:
  NonOwners(python::Walker& walker, const malloc::HeapMap& heap);

  /// Whether the pointer to `target` that is stored at `pointer` is one.
  bool includes(NodeId target, Address pointer) {
    return is_in_instance_table(target, pointer) || is_in_free_list(target, pointer);
  }

  /// Whether a pybind11 instance only refers to its C++ object.
  bool only_refers(NodeId instance);

 private:
  bool is_pybind11(NodeId node) const { return is_pybind11_[raw(walker_.draft().class_of[node])]; }
  bool is_in_instance_table(NodeId target, Address pointer);
  bool may_be_in_free_list(Address pointer) const;
  bool is_in_free_list(NodeId target, Address pointer);

  python::Walker& walker_;
  Memory& memory_;
  const malloc::HeapMap& heap_;
  std::vector<AddressRange> interpreters_;
  std::vector<bool> is_pybind11_;  // by class
};

}  // namespace unpin::native_search
