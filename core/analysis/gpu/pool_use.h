#pragma once

#include <optional>
#include <vector>

#include "analysis/retention/retention_graph.h"
#include "snapshot/gpu_state.h"

namespace unpin {

/// PyTorch's pool on one device. The bytes are those of blocks, which are rounded up.
struct PoolSummary {
  uint64_t reserved_bytes = 0;   // as torch.cuda.memory_reserved()
  uint64_t allocated_bytes = 0;  // as torch.cuda.memory_allocated()
  uint64_t cached_bytes = 0;
  uint64_t largest_free_bytes = 0;
  uint64_t segments = 0;
  uint64_t expandable_segments = 0;
  uint64_t private_pools = 0;
  uint64_t private_bytes = 0;
  uint64_t empty_cache_frees = 0;
  uint64_t empty_cache_frees_after_collection = 0;

  /// The share of the cached bytes that the largest free block does not have.
  double fragmentation() const;
};

/// The allocator's blocks, joined to the heap's buffers by address.
class PoolUse {
 public:
  PoolUse(const RetentionGraph& retention, const GpuState& gpu);

  /// What it takes to free the buffers in a block; nothing if it has none.
  std::optional<Life> life_in(size_t block) const { return lives_[block]; }
  bool contains(const Buffer& buffer) const { return block_of(buffer).has_value(); }

  /// Nothing for a device without a segment.
  std::optional<PoolSummary> summarise(std::string_view device) const;

 private:
  std::optional<size_t> block_of(const Buffer& buffer) const;
  uint64_t releasable(size_t first, size_t end, bool after_collection) const;

  const Snapshot& snapshot_;
  const GpuState& gpu_;
  std::vector<std::optional<Life>> lives_;
};

}  // namespace unpin
