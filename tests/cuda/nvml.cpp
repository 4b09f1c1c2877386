#include <nvml.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "doubles.h"

namespace {

// Handles count from 1. The second device's MIG instance, if it has one, comes after the devices.
constexpr size_t kInstance = kDevices;

// The id that tests give to a process outside the container. Others are listed while they live.
constexpr unsigned long kHostsProcess = 4194303;

const char* folder() { return std::getenv("GPU_DOUBLE_FOLDER"); }
size_t index_of(nvmlDevice_t device) { return std::bit_cast<uint64_t>(device) - 1; }
nvmlDevice_t handle_of(size_t index) { return std::bit_cast<nvmlDevice_t>(index + 1); }

/// $GPU_DOUBLE_SECOND says whether the second device is "lost" or in "mig" mode.
bool is_in_state(size_t index, std::string_view state) {
  const char* second = std::getenv("GPU_DOUBLE_SECOND");
  return index == 1 && second != nullptr && second == state;
}

/// The real library can wait for a stopped process, so a test may ask to hear of any such call.
void note_if_stopped(const std::string& pid) {
  const char* log = std::getenv("GPU_DOUBLE_STOPPED_LOG");
  std::string status;
  std::getline(std::ifstream("/proc/" + pid + "/stat"), status);
  if (log != nullptr && status.find(") t ") != std::string::npos) std::ofstream(log) << pid;
}

std::map<unsigned, uint64_t> bytes_by_process(nvmlDevice_t device) {
  std::map<unsigned, uint64_t> processes;
  for (const auto& entry : std::filesystem::directory_iterator(folder())) {
    const std::string pid = entry.path().filename();
    if (std::stoul(pid) != kHostsProcess && !std::filesystem::exists("/proc/" + pid)) continue;
    note_if_stopped(pid);
    Usage usage{};
    std::ifstream(entry.path()).read(reinterpret_cast<char*>(&usage), sizeof usage);
    if (const uint64_t bytes = usage.at(std::min<size_t>(index_of(device), 1)); bytes != 0)
      processes[std::stoul(pid)] = bytes;
  }
  return processes;
}

}  // namespace

nvmlReturn_t nvmlInit() {
  return folder() == nullptr ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

const char* nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_ERROR_GPU_IS_LOST ? "GPU is lost" : "Driver Not Loaded";
}

nvmlReturn_t nvmlDeviceGetCount(unsigned* deviceCount) {
  *deviceCount = kDevices;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  if (is_in_state(index, "lost")) return NVML_ERROR_GPU_IS_LOST;
  *device = handle_of(index);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* currentMode,
                                  unsigned* pendingMode) {
  *currentMode = *pendingMode = unsigned{is_in_state(index_of(device), "mig")};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t /*device*/, unsigned* count) {
  *count = 7;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t /*device*/, unsigned index,
                                                 nvmlDevice_t* migDevice) {
  if (index != 2) return NVML_ERROR_NOT_FOUND;
  *migDevice = handle_of(kInstance);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  std::snprintf(name, length, "Simulated GPU%s", index_of(device) == kInstance ? " MIG 1g" : "");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  std::snprintf(uuid, length, "%s-%zu0000000", index_of(device) == kInstance ? "MIG" : "GPU",
                index_of(device));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  if (is_in_state(index_of(device), "mig")) return NVML_ERROR_NO_PERMISSION;
  *memory = {.version = nvmlMemory_v2, .total = kDeviceBytes, .reserved = kReservedBytes};
  for (const auto& [pid, bytes] : bytes_by_process(device)) memory->used += bytes;
  memory->free = memory->total - memory->reserved - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  nvmlMemory_v2_t second{.version = nvmlMemory_v2};
  const nvmlReturn_t result = nvmlDeviceGetMemoryInfo_v2(device, &second);
  *memory = {.total = second.total, .free = second.free, .used = second.used + second.reserved};
  return result;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* infoCount,
                                                  nvmlProcessInfo_t* infos) {
  if (is_in_state(index_of(device), "mig")) return NVML_ERROR_NO_PERMISSION;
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
