#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/retention/retention_graph.h"
#include "snapshot/gpu_state.h"

namespace unpin {

inline constexpr std::string_view kAwaitsIpc = "waiting on CUDA IPC counters";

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
  uint64_t unmapped_bytes = 0;  // of the reserved
  uint64_t empty_cache_frees = 0;
  uint64_t empty_cache_frees_after_collection = 0;

  /// The share of the cached bytes that the largest free block does not have.
  double fragmentation() const;
};

/// PyTorch's cache of pinned host memory. Its blocks are rounded up to powers of two.
struct PinnedCache {
  uint64_t tensor_bytes = 0;
  uint64_t allocated_bytes = 0;
  uint64_t cached_bytes = 0;
};

/// Nothing if it has no block.
std::optional<PinnedCache> summarise_pinned(const Snapshot& snapshot, const GpuState& gpu);

std::string name_of_private_pool(const PoolSegment& segment);

/// The allocator's blocks, joined to the heap's buffers by address.
class PoolUse {
 public:
  PoolUse(const RetentionGraph& retention, const GpuState& gpu);

  /// What it takes to free the buffers in a block; nothing if it has none.
  std::optional<Life> life_in(size_t block) const { return lives_[block]; }
  std::optional<size_t> block_of(const Buffer& buffer) const;
  /// What a block that has no tensor, and is not free, is for.
  std::string name_of_use(size_t block) const;
  std::span<const PoolBlock> blocks_of(uint32_t segment) const;

  /// What empty_cache() gives back of a segment once the blocks that `is_freed` picks are free.
  uint64_t releasable(uint32_t segment_index, const std::function<bool(size_t)>& is_freed) const;

  /// Nothing for a device without a segment.
  std::optional<PoolSummary> summarise(std::string_view device) const;

 private:
  const Snapshot& snapshot_;
  const GpuState& gpu_;
  std::vector<std::optional<Life>> lives_;
};

}  // namespace unpin
