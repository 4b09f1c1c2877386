#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <optional>
#include <vector>

#include "capture/native_search/native_search.h"
#include "capture/target/copy_changes.h"
#include "capture/target/residency.h"

namespace unpin::reuse {

/// What a snapshot depends on besides the bytes of the copy.
struct Surroundings {
  Surroundings(const Residency& residency, const GpuState& gpu, std::vector<Registers> threads);

  /// The registers may differ, but not the threads or the depths of their stacks.
  bool are_like(const Surroundings& others) const;

  std::vector<uint64_t> resident;  // of each mapping, but for the pages of files
  uint64_t file_bytes = 0;
  std::vector<char> gpu;
  std::vector<Registers> threads;
};

/// What a capture learnt of the use of each address, which a later look needs to judge a change.
struct MemoryUses {
  /// Nothing if the search could not account for all memory.
  static std::optional<MemoryUses> of(python::Walker& walker,
                                      const native_search::NativeMemory& native,
                                      std::vector<AddressRange> frame_chunks,
                                      IdRange<NodeId> roots);

  /// The block of malloc that `address` is in; kNone if there is none.
  uint32_t chunk_at(Address address) const;
  /// Whether it may be a pointer among malloc's blocks, and to none that the walk decoded.
  bool is_native(Address address) const;

  std::vector<malloc::Block> chunks;  // this and the lists of ranges ascend
  std::vector<bool> is_decoded;       // for each chunk
  std::vector<AddressRange> heaps;
  std::vector<AddressRange> python_arenas;
  std::vector<AddressRange> variables;  // the libraries' data, stacks and thread-local storage
  std::vector<AddressRange> frame_chunks;
  std::vector<python::Claim> claims;
  absl::flat_hash_map<Address, NodeId> wanted;  // by the native search
  IdRange<NodeId> roots;
};

/// What a whole capture leaves, so that a later look can tell whether its snapshot still holds.
struct Baseline {
  CopyRecord copy;
  Surroundings surroundings;
  MemoryUses uses;
};

}  // namespace unpin::reuse
