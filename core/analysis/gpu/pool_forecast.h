#pragma once

#include <optional>
#include <string>
#include <vector>

#include "snapshot/gpu_state.h"

namespace unpin {

/// What the recorded calls come to under one setting of the allocator.
struct PoolReplay {
  std::string settings;  // as PYTORCH_CUDA_ALLOC_CONF takes them; empty for the defaults
  uint64_t reserved_peak_bytes = 0;
  uint64_t retries = 0;
  uint64_t failures = 0;  // requests that do not fit
};

/// How large PyTorch's pool on one device became, and how large it would with other settings.
struct PoolForecast {
  PoolReplay recorded;
  uint64_t requested_peak_bytes = 0;
  /// The replay of the run's own settings. It is the check on the model: unless it gives the
  /// recorded peak, there are no predictions.
  uint64_t replayed_peak_bytes = 0;
  std::optional<uint64_t> limit_bytes;  // that the pool can have, if that is known
  std::vector<PoolReplay> predictions;  // the best first
  bool is_cut_short = false;
};

/// Nothing unless the allocator's calls on that device were recorded.
std::optional<PoolForecast> forecast_pool(const GpuState& gpu, std::string_view device);

}  // namespace unpin
