#include "capture/gpu/listing.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "capture/gpu/boards.h"
#include "capture/gpu/launcher.h"

namespace unpin::gpu {
namespace {

constexpr auto kRanks =
    std::to_array<std::string_view>({"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"});

ListedGpu list_processes(const NvmlDevice& device) {
  ListedGpu gpu{device.index, board_of(device), {}, device.gap};
  for (const NvmlProcess& process : device.processes)
    gpu.processes.emplace_back(describe_process(process.pid)).bytes = process.bytes;
  std::ranges::stable_sort(gpu.processes, std::greater(), &GpuProcess::bytes);
  return gpu;
}

}  // namespace

GpuProcess describe_process(uint64_t pid, const std::string& root) {
  ProcEntry process(root, pid);
  // NVML may give the host's ids, and here the same number may be some other process's.
  const std::string maps = process.file("maps");
  if (process.name.empty() || (!maps.empty() && maps.find("/libcuda.so") == std::string::npos))
    return {.pid = pid};
  GpuProcess job{.pid = pid,
                 .is_visible = true,
                 .rank = process.first_of(kRanks),
                 .launcher_is_gone = is_launcher_gone(process, root)};
  std::ranges::replace(process.command, '\0', ' ');
  absl::StripAsciiWhitespace(&process.command);
  job.command = printable(process.command);
  return job;
}

Result<std::vector<ListedGpu>> list_gpus() {
  const Result<std::vector<NvmlDevice>> devices =
      Nvml::open().and_then([](const std::unique_ptr<Nvml>& nvml) { return nvml->devices(); });
  if (!devices) return fail(devices.error());
  std::vector<ListedGpu> gpus;
  for (const NvmlDevice& device : *devices) {
    if (device.instances.empty()) gpus.push_back(list_processes(device));
    for (const NvmlDevice& instance : device.instances) gpus.push_back(list_processes(instance));
  }
  return gpus;
}

Result<std::vector<MemoryUse>> memory_of(uint64_t pid) {
  const Result<std::vector<ListedGpu>> gpus = list_gpus();
  if (!gpus) return fail(gpus.error());
  std::vector<MemoryUse> uses;
  bool may_be_hidden = false;
  for (const ListedGpu& gpu : *gpus) {
    for (const GpuProcess& process : gpu.processes) {
      if (process.pid == pid && process.bytes && !gpu.gap)
        uses.push_back({*process.bytes, gpu.board.total_bytes});
      may_be_hidden |= process.pid == pid || !process.is_visible;
    }
  }
  if (uses.empty() && may_be_hidden && describe_process(pid).is_visible) {
    return fail(fmt::format("NVML gives no figure for process {}, though it has loaded CUDA.", pid),
                "In a container it may know only the host's ids: start that with --pid=host.");
  }
  return uses;
}

}  // namespace unpin::gpu
