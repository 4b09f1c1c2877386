#pragma once

#include <cupti.h>

#include <array>
#include <cstdint>

// The simulated machine. Each process that uses it keeps a file of `Usage`, named by its id, in the
// folder $GPU_DOUBLE_FOLDER, which is where NVML's double looks.
inline constexpr int kDevices = 2;
inline constexpr uint64_t kDeviceBytes = uint64_t{4} << 30U;
inline constexpr uint64_t kReservedBytes = uint64_t{16} << 20U;  // by the driver itself
inline constexpr uint64_t kContextBytes = uint64_t{300} << 20U;
using Usage = std::array<uint64_t, kDevices>;

extern "C" {
/// How the driver's double has CUPTI's call its subscriber.
void cupti_double_report(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
}
