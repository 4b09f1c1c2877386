#pragma once

#include "analysis/gpu_report.h"
#include "formats/text_report.h"
#include "graph/gpu_listing.h"

namespace unpin {

std::string to_text(const Snapshot& snapshot, const GpuReport& report, Colour colour);
std::string to_text(std::span<const ListedGpu> gpus, Colour colour);

}  // namespace unpin
