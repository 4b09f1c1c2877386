// PyTorch's allocators for CUDA and other devices report every block to its profiler, through a
// function that libc10 exports. Standing in for that shows the blocks, whatever the release.

#include "allocator_trace.h"
#include "sample.h"

namespace unpin::sampler {

/// c10::Device.
struct [[gnu::visibility("default")]] TorchDevice {
  uint8_t type;
  uint8_t index;
};

namespace {

#define UNPIN_REPORT_BLOCK "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define UNPIN_REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

constexpr uint8_t kCudaDevice = 1;

/// Passes a call on to the function of libc10 that `kOwn` stands in for.
template <auto kOwn, typename... Arguments>
void pass_on(const char* name, const void* caller, Arguments... arguments) {
  static constinit std::atomic<decltype(kOwn)> original = nullptr;
  if (original == nullptr) {
    const Visit visit;
    original = reinterpret_cast<decltype(kOwn)>(find_symbol_from(caller, name));
  }
  if (const auto function = original.load(); function != nullptr && function != kOwn)
    function(arguments...);
}

}  // namespace

[[gnu::visibility("default")]] void report_block(void* block, int64_t change, size_t allocated,
                                                 size_t reserved,
                                                 TorchDevice device) asm(UNPIN_REPORT_BLOCK);
[[gnu::visibility("default")]] void report_failure(int64_t bytes, size_t allocated, size_t reserved,
                                                   TorchDevice device) asm(UNPIN_REPORT_FAILURE);

void report_failure(int64_t bytes, size_t allocated, size_t reserved, TorchDevice device) {
  const void* caller = __builtin_return_address(0);
  pass_on<report_failure>(UNPIN_REPORT_FAILURE, caller, bytes, allocated, reserved, device);
  if (device.type != kCudaDevice) return;
  trace_allocator({LoggedEvent::Kind::Fail, nullptr, static_cast<uint64_t>(bytes), allocated,
                   reserved, device.index},
                  caller);
}

/// `change` is negative for a block that is freed.
void report_block(void* block, int64_t change, size_t allocated, size_t reserved,
                  TorchDevice device) {
  const void* caller = __builtin_return_address(0);
  pass_on<report_block>(UNPIN_REPORT_BLOCK, caller, block, change, allocated, reserved, device);
  if (block == nullptr) return;
  if (device.type == kCudaDevice && is_logging()) {
    trace_allocator(
        {change < 0 ? LoggedEvent::Kind::Free : LoggedEvent::Kind::Allocate, block,
         static_cast<uint64_t>(change < 0 ? -change : change), allocated, reserved, device.index},
        caller);
  }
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
