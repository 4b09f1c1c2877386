#include <nvml.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "doubles.h"

namespace {

const char* folder() { return std::getenv("GPU_DOUBLE_FOLDER"); }
size_t index_of(nvmlDevice_t device) { return std::bit_cast<uint64_t>(device) - 1; }

std::map<unsigned, uint64_t> bytes_by_process(nvmlDevice_t device) {
  std::map<unsigned, uint64_t> processes;
  for (const auto& entry : std::filesystem::directory_iterator(folder())) {
    Usage usage{};
    std::ifstream(entry.path()).read(reinterpret_cast<char*>(&usage), sizeof usage);
    if (const uint64_t bytes = usage.at(index_of(device)); bytes != 0)
      processes[std::stoul(entry.path().filename())] = bytes;
  }
  return processes;
}

}  // namespace

nvmlReturn_t nvmlInit() {
  return folder() == nullptr ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }
const char* nvmlErrorString(nvmlReturn_t /*result*/) { return "Driver Not Loaded"; }

nvmlReturn_t nvmlDeviceGetCount(unsigned* deviceCount) {
  *deviceCount = kDevices;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  *device = std::bit_cast<nvmlDevice_t>(uint64_t{index} + 1);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t /*device*/, char* name, unsigned length) {
  std::snprintf(name, length, "Simulated GPU");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  std::snprintf(uuid, length, "GPU-%zu0000000", index_of(device));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  *memory = {.total = kDeviceBytes};
  for (const auto& [pid, bytes] : bytes_by_process(device)) memory->used += bytes;
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* infoCount,
                                                  nvmlProcessInfo_t* infos) {
  const auto processes = bytes_by_process(device);
  const unsigned room = *infoCount;
  *infoCount = static_cast<unsigned>(processes.size());
  if (room < processes.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
  for (const auto& [pid, bytes] : processes) *infos++ = {.pid = pid, .usedGpuMemory = bytes};
  return NVML_SUCCESS;
}

// PyTorch's message of out-of-memory lists the device's processes, through the oldest interface.
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* /*pciBusId*/, nvmlDevice_t* device) {
  return nvmlDeviceGetHandleByIndex(0, device);
}

#undef nvmlDeviceGetComputeRunningProcesses
extern "C" nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t /*device*/,
                                                             unsigned* count) {
  *count = 0;
  return NVML_SUCCESS;
}
