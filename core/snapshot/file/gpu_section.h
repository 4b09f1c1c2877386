#pragma once

#include <vector>

#include "snapshot/gpu_state.h"

// The part of a GpuState that is not made of records, as the JSON of a snapshot's `gpu` section.
namespace unpin {

std::vector<char> encode_gpu_section(const GpuState& gpu);
bool decode_gpu_section(const std::vector<char>& text, GpuState& gpu);

}  // namespace unpin
