#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"
#include "base/result.h"

namespace unpin {

struct WhatIfReport {
  std::vector<std::string> labels;
  std::vector<DeviceBytes> devices;
  uint64_t frees_bytes = 0;
  uint64_t frees_native_bytes = 0;
  uint64_t frees_buffers = 0;
  uint64_t bytes_after_collection = 0;  // the part of frees_bytes that waits for gc.collect()
  uint64_t still_held_bytes = 0;        // behind the edges, but kept by others
};

/// Each name is a label as reports print it, or a part of one that fits no other.
Result<WhatIfReport> what_if(const Snapshot& snapshot, std::span<const std::string> names,
                             Progress& progress);

}  // namespace unpin
