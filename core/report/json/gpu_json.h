#pragma once

#include <nlohmann/json_fwd.hpp>

#include "report/text/gpu_text.h"

// Programs depend on these fields: add freely, but never rename or remove (docs/json.md).
namespace unpin {

std::string to_json(const Snapshot& snapshot, const GpuReport& report);
std::string to_json(std::span<const ListedGpu> gpus);
std::string to_json(const GpuSurvey& survey);

nlohmann::ordered_json gpu_json(const Fragmentation& fragmentation);
nlohmann::ordered_json gpu_json(const GpuMoment& moment);
nlohmann::ordered_json gpu_json(std::span<const GpuChange> changes);

}  // namespace unpin
