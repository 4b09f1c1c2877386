#pragma once

#include "analysis/gpu_report.h"
#include "graph/gpu_listing.h"

// Programs depend on these fields: add freely, but never rename or remove (docs/json.md).
namespace unpin {

std::string to_json(const Snapshot& snapshot, const GpuReport& report);
std::string to_json(std::span<const ListedGpu> gpus);

}  // namespace unpin
