#include "capture/gpu/nvml.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace unpin::gpu {
namespace {

// As in nvml.h, which the tests' double of the library is built on.
constexpr int kSuccess = 0, kNoPermission = 4, kTooSmall = 7, kNoSuchFunction = 13;

/// The second version. The first counts what the driver reserves as used.
struct MemoryInfo {
  uint32_t version = sizeof(MemoryInfo) | 2U << 24U;
  uint64_t total = 0, reserved = 0, free = 0, used = 0;
};

struct ProcessInfo {
  uint32_t pid;
  uint64_t bytes;
  uint32_t gpu_instance, compute_instance;
};

template <typename... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library, name));
  return function == nullptr ? kNoSuchFunction : function(arguments...);
}

Error failure(void* library, std::string_view what, int code) {
  const auto describe = reinterpret_cast<const char* (*)(int)>(::dlsym(library, "nvmlErrorString"));
  return {fmt::format("NVML could not {}: {}.", what,
                      describe == nullptr ? std::to_string(code) : printable(describe(code))),
          "Check that `nvidia-smi` works here."};
}

std::string text_of(void* library, const char* function, void* device) {
  std::array<char, 128> text{};
  call(library, function, device, text.data(), static_cast<unsigned>(text.size() - 1));
  return printable(text.data());
}

Result<std::vector<NvmlProcess>> processes_on(void* library, void* device) {
  constexpr size_t kMostProcesses = 1U << 16U;
  std::vector<ProcessInfo> listed;
  int code = kTooSmall;
  for (size_t room = 64; code == kTooSmall && room <= kMostProcesses; room *= 4) {
    listed.resize(room);
    auto count = static_cast<unsigned>(room);
    code = call(library, "nvmlDeviceGetComputeRunningProcesses_v3", device, &count, listed.data());
    listed.resize(std::min<size_t>(count, room));
  }
  if (code != kSuccess) return fail(failure(library, "list a device's processes", code));
  std::vector<NvmlProcess> processes;
  processes.reserve(listed.size());
  for (const ProcessInfo& info : listed) {
    processes.push_back(
        {info.pid, info.bytes == UINT64_MAX ? std::nullopt : std::optional(info.bytes)});
  }
  return processes;
}

NvmlDevice read_device(void* library, void* handle, uint32_t index) {
  NvmlDevice device{index, text_of(library, "nvmlDeviceGetName", handle),
                    text_of(library, "nvmlDeviceGetUUID", handle)};
  MemoryInfo memory;
  if (const int code = call(library, "nvmlDeviceGetMemoryInfo_v2", handle, &memory);
      code != kSuccess)
    device.gap = failure(library, fmt::format("read the memory of GPU {}", index), code);
  device.total_bytes = memory.total;
  device.used_bytes = memory.used;
  device.reserved_bytes = memory.reserved;
  if (Result<std::vector<NvmlProcess>> processes = processes_on(library, handle)) {
    device.processes = std::move(*processes);
  } else if (!device.gap) {
    device.gap = processes.error();
  }
  return device;
}

/// Anyone may ask about an instance, while the whole device takes privileges.
std::vector<NvmlDevice> mig_instances(void* library, void* handle, uint32_t index) {
  constexpr unsigned kMostInstances = 64;
  unsigned mode = 0;
  unsigned pending_mode = 0;
  unsigned slots = 0;
  if (call(library, "nvmlDeviceGetMigMode", handle, &mode, &pending_mode) == kSuccess && mode != 0)
    call(library, "nvmlDeviceGetMaxMigDeviceCount", handle, &slots);
  std::vector<NvmlDevice> instances;
  for (unsigned slot = 0; slot < std::min(slots, kMostInstances); ++slot) {
    void* instance = nullptr;
    if (call(library, "nvmlDeviceGetMigDeviceHandleByIndex", handle, slot, &instance) == kSuccess)
      instances.push_back(read_device(library, instance, index));
  }
  return instances;
}

}  // namespace

Result<std::unique_ptr<Nvml>> Nvml::open() {
  // It is never unloaded: it may have started threads.
  void* library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE);
  if (library == nullptr) {
    return fail("NVML (libnvidia-ml.so.1) is not on this machine.",
                "It comes with NVIDIA's driver; a container needs the `utility` capability.");
  }
  if (const int code = call(library, "nvmlInit_v2"); code != kSuccess)
    return fail(failure(library, "start", code));
  return std::make_unique<Nvml>(library);
}

Nvml::~Nvml() { call(library_, "nvmlShutdown"); }

Result<std::vector<NvmlDevice>> Nvml::devices() const {
  unsigned count = 0;
  if (const int code = call(library_, "nvmlDeviceGetCount_v2", &count); code != kSuccess)
    return fail(failure(library_, "count the devices", code));
  std::vector<NvmlDevice> devices;
  for (unsigned index = 0; index < count; ++index) {
    void* handle = nullptr;
    const int code = call(library_, "nvmlDeviceGetHandleByIndex_v2", index, &handle);
    if (code == kSuccess) {
      devices.push_back(read_device(library_, handle, index));
      devices.back().instances = mig_instances(library_, handle, index);
    } else if (code != kNoPermission) {
      devices.push_back(
          {.index = index, .gap = failure(library_, fmt::format("reach GPU {}", index), code)});
    }
  }
  return devices;
}

}  // namespace unpin::gpu
