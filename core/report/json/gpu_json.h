#pragma once

#include <nlohmann/json_fwd.hpp>

#include "report/text/gpu_text.h"

// Programs depend on these fields: add freely, but never rename or remove (docs/json.md).
namespace unpin {

std::string to_json(const Snapshot& snapshot, const GpuReport& report);
std::string to_json(std::span<const ListedGpu> gpus);

nlohmann::ordered_json gpu_json(const GpuMoment& moment);
nlohmann::ordered_json gpu_json(std::span<const GpuChange> changes);

}  // namespace unpin
