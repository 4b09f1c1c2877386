#include "capture/gpu/probe.h"

#include <fmt/format.h>

#include "base/text.h"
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

/// Without the ledger, only NVML's total shows that some of the pool is not backed.
void warn_of_unmapped(const GpuState& gpu, std::vector<std::string>& warnings) {
  struct Sums {
    uint64_t reserved = 0, in_private_pools = 0, unmapped = 0;
  };
  std::map<std::string, Sums> devices;
  for (const PoolSegment& segment : gpu.segments) {
    Sums& sums = devices[cuda_device(segment.device)];
    sums.reserved += segment.bytes;
    if (segment.flags.has(SegmentFlag::Private)) sums.in_private_pools += segment.bytes;
    if (segment.flags.has(SegmentFlag::Unmapped)) sums.unmapped += segment.bytes;
  }
  for (const auto& [device, sums] : devices) {
    const auto board = std::ranges::find(gpu.boards, device, &Board::device);
    const bool is_known = board != gpu.boards.end() && board->process_bytes && !board->has_changed;
    if (sums.unmapped != 0) {
      warnings.push_back(fmt::format(
          "{} of PyTorch's pool on {} is unmapped, as in vLLM's sleep mode. Its tensors hold no "
          "memory, and are not counted.",
          format_bytes(sums.unmapped), device));
    } else if (gpu.ledger_gap && is_known && sums.in_private_pools != 0 &&
               sums.reserved > *board->process_bytes) {
      warnings.push_back(fmt::format(
          "At least {} of PyTorch's pool is not on {}: a MemPool has unmapped it, as in vLLM's "
          "sleep mode, or has managed memory. Its tensors are counted all the same. With `unpin "
          "run --cupti`, unpin can tell which they are.",
          format_bytes(sums.reserved - *board->process_bytes), device));
    }
  }
}

}  // namespace

Probe::Probe(Target& target, Memory& memory)
    : target_(target), memory_(memory), allocator_(memory), nvml_(open_nvml_for(target, memory)) {}

void Probe::ask_driver() {
  answers_.push_back(
      nvml_.and_then([](const std::unique_ptr<Nvml>& nvml) { return nvml->devices(); }));
}

GpuState Probe::read(std::vector<std::string>& warnings) {
  GpuState gpu;
  const Environment environment = cuda_environment(memory_);
  for (const char* variable : {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"}) {
    if (const auto settings = environment.find(variable); settings != environment.end())
      gpu.allocator_settings = printable(settings->second);
  }
  if (const Result<> read = allocator_.read(gpu); !read) gpu.pool_gap = read.error();
  if (const Result<> read = read_cupti_ledger(memory_, environment, gpu, warnings); !read)
    gpu.ledger_gap = read.error();
  const auto match = [&](const std::vector<NvmlDevice>& devices) {
    return boards_of(target_.pid(), environment, devices);
  };
  if (Result<Boards> before = answers_.front().and_then(match)) {
    gpu.boards = std::move(before->read);
    gpu.board_gaps = std::move(before->gaps);
  } else {
    gpu.nvml_gap = before.error();
  }
  for (const Board& after : answers_.back().and_then(match).value_or(Boards()).read) {
    const auto board = std::ranges::find(gpu.boards, after.device, &Board::device);
    if (board != gpu.boards.end()) board->has_changed = board->process_bytes != after.process_bytes;
  }
  warn_of_unmapped(gpu, warnings);
  return gpu;
}

}  // namespace unpin::gpu
