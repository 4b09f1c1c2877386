#pragma once

#include <functional>
#include <memory>
#include <span>

#include "capture/native_search/payloads.h"
#include "capture/native_search/unsearched.h"
#include "capture/python/walker.h"
#include "capture/runtimes/runtime.h"

namespace unpin::native_search {

/// How the target stood when it was read. Unless all of it could be read, at a time when its heap
/// was whole, finding no pointer to an object does not show that there is none.
struct Conditions {
  std::vector<Registers> threads;
  bool is_in_a_collection = false;
  bool has_gaps = false;
  std::vector<AddressRange> shared_memory;  // which is not read; ascending
};

/// What the search learnt of native memory.
struct NativeMemory {
  std::unique_ptr<const malloc::HeapMap> heap;
  absl::flat_hash_map<Address, NodeId> wanted;  // what the search looked for pointers to
  PointerSearch search;
  Charges charges;
  bool is_conclusive = false;  // so what no pointer was found to has none
};

/// Work that needs all the decoded edges. It may name things, but not add nodes, edges or classes.
struct OtherWork {
  std::function<void(const Unsearched&)> before_search;  // may be empty
  std::function<void()> during_search;
};

/// Compares every reference count with the edges that the walk found, so run it after the walk. A
/// reference that no edge explains is traced to a native holder, or else its node is marked as
/// lost. `frame_chunks` is the memory of the running frames, which is not searched.
NativeMemory explain_reference_counts(python::Walker& walker, cpp::Rtti& rtti,
                                      std::span<const SoughtClass> sought,
                                      std::vector<AddressRange> frame_chunks,
                                      const Conditions& conditions, const OtherWork& other_work,
                                      Progress& progress);

}  // namespace unpin::native_search
