#include "capture/gpu/nvml.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace unpin::gpu {
namespace {

// As in nvml.h, which the tests' double of the library is built on.
constexpr int kSuccess = 0, kNoPermission = 4, kTooSmall = 7, kNoSuchFunction = 13;

struct MemoryInfo {
  uint64_t total, free, used;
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
    MemoryInfo memory{};
    int code = call(library_, "nvmlDeviceGetHandleByIndex_v2", index, &handle);
    if (code == kNoPermission) continue;
    if (code == kSuccess) code = call(library_, "nvmlDeviceGetMemoryInfo", handle, &memory);
    if (code != kSuccess) return fail(failure(library_, fmt::format("read GPU {}", index), code));
    Result<std::vector<NvmlProcess>> processes = processes_on(library_, handle);
    if (!processes) return fail(processes.error());
    devices.push_back({index, text_of(library_, "nvmlDeviceGetName", handle),
                       text_of(library_, "nvmlDeviceGetUUID", handle), memory.total, memory.used,
                       std::move(*processes)});
  }
  return devices;
}

}  // namespace unpin::gpu
