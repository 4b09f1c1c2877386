#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/gpu/fragmentation.h"
#include "analysis/retention/breakdown.h"

namespace unpin {

/// Where one device's memory is.
struct DeviceAccount {
  std::string device;
  std::optional<Board> board;
  std::vector<BreakdownLine>
      lines;  // the process's total with its parts, then what is no part of it
  std::optional<PoolSummary> pool;
  std::vector<NodeId> buffers;
  uint64_t buffer_bytes = 0;
  uint64_t collectable_bytes = 0;  // of its buffers
  std::vector<DeviceHolder> holders;
  Fragmentation fragmentation;        // it is explained only if holders are wanted
  std::optional<PinnedCache> pinned;  // of the host
  std::vector<BfcPool> bfc_pools;
  std::vector<IpcMemory> ipc;
  bool is_idle = false;  // the process has only a context here, and does its work on another device
};

/// Why some figures are unknown.
struct GpuGap {
  std::string source;
  Error why;
};

struct GpuReport {
  std::vector<DeviceAccount> devices;
  std::vector<GpuGap> gaps;
  std::optional<OutOfMemory> out_of_memory;
};

GpuReport account_for_gpus(RetentionGraph& retention, size_t holders_of_each);

}  // namespace unpin
