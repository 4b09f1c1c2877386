#pragma once

#include "analysis/gpu/device_holders.h"
#include "analysis/gpu/pool_forecast.h"
#include "analysis/gpu/pool_use.h"

namespace unpin {

/// Small blocks with one holder, in segments that are otherwise mostly free.
struct SegmentPin {
  std::string label;  // of the holder; of blocks with no tensor, their use
  bool has_tensors = true;
  std::vector<NodeId> buffers;
  uint64_t blocks = 0;
  uint64_t bytes = 0;
  uint64_t segments = 0;
  uint64_t pinned_bytes = 0;   // the free bytes of those segments, which other pins may share
  uint64_t returns_bytes = 0;  // what more empty_cache() would return, were only these freed
  std::optional<Location> allocated_at;
  std::optional<Location> stored_at;
};

/// Why PyTorch's pool is larger than its tensors, and what would shrink it.
struct Fragmentation {
  std::vector<SegmentPin> pins;  // the worst first; none if they pin little
  uint64_t pinning_bytes = 0;    // of all such blocks, whether listed or not
  uint64_t returns_bytes = 0;    // were they all freed
  std::optional<PoolForecast> forecast;
};

Fragmentation explain_fragmentation(RetentionGraph& retention, const GpuState& gpu,
                                    const PoolUse& use, std::string_view device, size_t most_pins);

}  // namespace unpin
