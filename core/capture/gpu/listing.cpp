#include "capture/gpu/listing.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/text.h"
#include "capture/gpu/nvml.h"
#include "capture/target/proc_files.h"

namespace unpin::gpu {
namespace {

template <size_t kCount>
using Names = std::array<std::string_view, kCount>;

constexpr Names<4> kRanks{"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
// A launcher sets one of these for each worker. RANK alone may be a whole container's.
constexpr Names<4> kSetByLaunchers{"LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                   "SLURM_LOCALID"};
// As /proc shows them, cut at 15 characters.
constexpr Names<11> kLaunchers{"python", "pt_",  "torchrun", "accelerate", "deepspeed", "mpi",
                               "orted",  "prte", "hydra",    "slurmstepd", "ray"};
constexpr Names<6> kAdopters{"systemd", "init", "tini", "docker-init", "dumb-init", "containerd"};

struct Process {
  Process(const std::string& root, uint64_t id) : pid(id) {
    const auto file = [&](std::string_view name) {
      return read_or_empty(fmt::format("{}/proc/{}/{}", root, pid, name));
    };
    parent = proc_number(file("status"), "PPid");
    name = file("comm");
    command = file("cmdline");
    environment = '\0' + file("environ");
  }

  std::optional<uint64_t> first_of(std::span<const std::string_view> variables) const {
    for (const std::string_view variable : variables) {
      const std::string key = fmt::format("{}{}=", '\0', variable);
      if (const size_t start = environment.find(key); start != std::string::npos)
        return parse_number(environment.c_str() + start + key.size());
    }
    return std::nullopt;
  }

  bool is_one_of(std::span<const std::string_view> prefixes) const {
    return std::ranges::any_of(prefixes, [&](std::string_view it) { return name.starts_with(it); });
  }

  uint64_t pid;
  uint64_t parent = 0;
  std::string name;
  std::string command;
  std::string environment;
};

/// An orphan is adopted by the first process, or by a service manager or the like.
std::optional<bool> is_launcher_gone(const Process& worker, const std::string& root) {
  constexpr int kDeepest = 32;
  const std::optional<uint64_t> slot = worker.first_of(kSetByLaunchers);
  const bool was_spawned = worker.command.find("--multiprocessing-fork") != std::string::npos;
  if (!slot && !was_spawned) return std::nullopt;
  Process above(root, worker.parent);
  // A shell between the two has the worker's variables.
  for (int depth = 0; !was_spawned && above.first_of(kSetByLaunchers) == slot && depth < kDeepest;
       ++depth)
    above = Process(root, above.parent);
  if (above.name.empty()) return std::nullopt;
  if (above.is_one_of(kLaunchers)) return false;
  const bool was_python =
      was_spawned || worker.environment.find("TORCHELASTIC_") != std::string::npos;
  return was_python || above.pid == 1 || above.is_one_of(kAdopters);
}

}  // namespace

GpuProcess describe_process(uint64_t pid, const std::string& root) {
  Process process(root, pid);
  // NVML may give the host's ids, and here the same number may be some other process's.
  const std::string maps = read_or_empty(fmt::format("{}/proc/{}/maps", root, pid));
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
    gpus.push_back(
        {device.index, {"", device.name, device.uuid, device.total_bytes, device.used_bytes}});
    std::vector<GpuProcess>& processes = gpus.back().processes;
    for (const NvmlProcess& process : device.processes)
      processes.emplace_back(describe_process(process.pid)).bytes = process.bytes;
    std::ranges::stable_sort(processes, std::greater(), &GpuProcess::bytes);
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
      if (process.pid == pid && process.bytes)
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
