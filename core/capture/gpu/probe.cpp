#include "capture/gpu/probe.h"

#include "capture/gpu/boards.h"
#include "capture/gpu/cupti_ledger.h"

namespace unpin::gpu {
namespace {

Result<std::unique_ptr<Nvml>> open_nvml_for(Target& target, Memory& memory) {
  if (!find_library(memory, "libcuda.so")) {
    return fail("The process has not loaded NVIDIA's CUDA driver.",
                "Check that `nvidia-smi` works, and look again once the program has used the GPU.");
  }
  if (!target.is_local()) {
    return fail("NVML knows only the processes that run on this machine now.",
                "Run unpin on the live process, on the machine that has the GPU.");
  }
  return Nvml::open();
}

template <typename T>
void store(Result<T> result, T& value, std::optional<Error>& gap) {
  if (result) {
    value = std::move(*result);
  } else {
    gap = result.error();
  }
}

}  // namespace

Probe::Probe(Target& target, Memory& memory)
    : target_(target), memory_(memory), allocator_(memory), nvml_(open_nvml_for(target, memory)) {}

void Probe::ask_driver() {
  devices_ = nvml_.and_then([](const std::unique_ptr<Nvml>& nvml) { return nvml->devices(); });
}

GpuState Probe::read() {
  GpuState gpu;
  const Environment environment = cuda_environment(memory_);
  if (const Result<> read = allocator_.read(gpu); !read) gpu.pool_gap = read.error();
  store(read_cupti_ledger(memory_, environment, gpu.segments), gpu.driver, gpu.ledger_gap);
  store(devices_.and_then([&](const std::vector<NvmlDevice>& devices) {
    return boards_of(target_.pid(), environment, devices);
  }),
        gpu.boards, gpu.nvml_gap);
  return gpu;
}

}  // namespace unpin::gpu
