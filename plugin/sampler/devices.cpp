// PyTorch's allocators for CUDA and other devices report every block to its profiler, through a
// function that libc10 exports. Standing in for that shows the blocks, whatever the release.

#include <dlfcn.h>

#include "sample.h"
#include "timeline.h"

namespace unpin::sampler {

/// c10::Device.
struct [[gnu::visibility("default")]] TorchDevice {
  uint8_t type;
  uint8_t index;
};

namespace {

constexpr const char* kReport = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";

using Report = void (*)(void*, int64_t, size_t, size_t, TorchDevice);

/// Python loads libc10 privately, so only the caller's own dependencies lead to it.
Report find_report(const void* caller) {
  const Visit visit;
  Dl_info place{};
  void* library =
      ::dladdr(caller, &place) == 0 ? nullptr : ::dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Report>(::dlsym(library == nullptr ? RTLD_NEXT : library, kReport));
}

constinit std::atomic<Report> next_report = nullptr;

}  // namespace

[[gnu::visibility("default")]] void report_block(
    void* block, int64_t change, size_t allocated, size_t reserved,
    TorchDevice device) asm("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

/// `change` is negative for a block that is freed.
void report_block(void* block, int64_t change, size_t allocated, size_t reserved,
                  TorchDevice device) {
  if (next_report == nullptr) next_report = find_report(__builtin_return_address(0));
  if (const Report report = next_report; report != nullptr && report != report_block)
    report(block, change, allocated, reserved, device);
  if (block == nullptr) return;
  // On the host, this adds the files and the shared memory that tensors are mapped from.
  const bool is_host = device.type == 0;
  const Device own =
      is_host ? Device::Host : Device{static_cast<uint16_t>(device.type << 8U | device.index)};
  if (change < 0) {
    forget(block, Kind::Device);
    if (may_be_logged(block)) log_free(block, own);
    return;
  }
  const auto bytes = static_cast<uint64_t>(change);
  if (bytes >= kMallocInterval && !is_host) add_sample(block, bytes, Kind::Device);
  if (bytes >= kLeastLoggedAligned && is_logging()) log_allocation(block, bytes, own, MayStop::Yes);
}

}  // namespace unpin::sampler
