#include "analysis/gpu/gpu_report.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "analysis/gpu/gpu_lines.h"

namespace unpin {
namespace {

GpuState not_recorded() {
  const Error why{"This snapshot is from an unpin that did not record it.", "Take a new snapshot."};
  return {.nvml_gap = why, .ledger_gap = why, .pool_gap = why};
}

/// JAX's buffers do not name their device, but there may be only one that they can be on.
std::string device_of_jax(const GpuState& gpu) {
  std::set<std::string> candidates;
  for (const DriverBytes& row : gpu.driver) {
    if (row.device != "cpu" && is_from_jax(row)) candidates.insert(row.device);
  }
  if (candidates.empty() && gpu.boards.size() == 1) return gpu.boards.front().device;
  return candidates.size() == 1 ? *candidates.begin() : "accelerator";
}

std::map<std::string, DeviceAccount> devices_in_use(const RetentionGraph& retention,
                                                    const GpuState& gpu) {
  const Snapshot& snapshot = retention.snapshot();
  std::map<std::string, DeviceAccount> devices;
  const std::string jax = device_of_jax(gpu);
  const auto add = [&](const Buffer& buffer) {
    const std::string_view name = snapshot.strings[buffer.device];
    DeviceAccount& account = devices[name == "accelerator" ? jax : std::string(name)];
    account.buffers.push_back(buffer.node);
    account.buffer_bytes += buffer.bytes;
    if (is_collectable(retention.life(buffer.node))) account.collectable_bytes += buffer.bytes;
  };
  for (const Buffer& buffer : snapshot.buffers) {
    if (!is_host(snapshot, buffer.device)) add(buffer);
  }
  // With nothing on a device, it is the host that has run out.
  if (devices.empty() && gpu.out_of_memory) std::ranges::for_each(snapshot.buffers, add);
  for (const PoolSegment& segment : gpu.segments) devices[cuda_device(segment.device)];
  for (const DriverBytes& row : gpu.driver) devices[row.device];
  for (const Board& board : gpu.boards) {
    if (board.process_bytes || devices.contains(board.device)) devices[board.device].board = board;
  }
  return devices;
}

void add_gaps(const Snapshot& snapshot, const GpuState& gpu, GpuReport& report) {
  if (gpu.nvml_gap) report.gaps.push_back({"NVML", *gpu.nvml_gap});
  for (const DeviceAccount& account : report.devices) {
    if (gpu.nvml_gap || account.device == "cpu" || (account.board && account.board->process_bytes))
      continue;
    report.gaps.push_back(
        {"NVML",
         {fmt::format("NVML gives no figure for process {} on {}.", snapshot.process.pid,
                      account.device),
          "In a container it may know only the host's ids: start that with --pid=host, or run "
          "unpin on the host."}});
  }
  if (gpu.ledger_gap) report.gaps.push_back({"CUPTI", *gpu.ledger_gap});
  if (gpu.pool_gap) report.gaps.push_back({"allocator", *gpu.pool_gap});
}

}  // namespace

GpuReport account_for_gpus(RetentionGraph& retention, size_t holders_of_each) {
  const Snapshot& snapshot = retention.snapshot();
  const GpuState unrecorded = not_recorded();
  const GpuState& gpu = snapshot.gpu ? *snapshot.gpu : unrecorded;
  const PoolUse use(retention, gpu);
  GpuReport report{.out_of_memory = gpu.out_of_memory};
  for (auto& [name, account] : devices_in_use(retention, gpu)) {
    account.device = name;
    account.pool = use.summarise(name);
    account.lines = break_down(retention, gpu, use, account, report.gaps);
    account.holders = rank_holders(retention, account.buffers, holders_of_each);
    report.devices.push_back(std::move(account));
  }
  // cuda:2 before cuda:10, and the host last.
  std::ranges::stable_sort(report.devices, {}, [](const DeviceAccount& account) {
    return std::pair(account.device == "cpu", account.device.size());
  });
  add_gaps(snapshot, gpu, report);
  return report;
}

}  // namespace unpin
