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

/// In earlier files JAX's buffers do not name their device, but there may be only one that they can
/// be on.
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
  if (!gpu.pinned_blocks.empty()) devices["cpu"].pinned = summarise_pinned(snapshot, gpu);
  for (const BfcPool& pool : gpu.bfc_pools) devices[pool.device].bfc_pools.push_back(pool);
  for (const IpcMemory& memory : gpu.ipc) devices[memory.device].ipc.push_back(memory);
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
    const auto lost = std::ranges::find(gpu.board_gaps, account.device, &BoardGap::device);
    if (lost != gpu.board_gaps.end()) {
      report.gaps.push_back({"NVML", lost->why});
      continue;
    }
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

void mark_idle_contexts(const GpuState& gpu, std::vector<DeviceAccount>& devices) {
  const auto has_work = [&](const DeviceAccount& account) {
    return account.device != "cpu" &&
           (!account.buffers.empty() || account.pool || !account.bfc_pools.empty() ||
            std::ranges::count(gpu.driver, account.device, &DriverBytes::device) != 0);
  };
  // Buffers on a device that has no name may be on any.
  const auto is_unplaced = [&](const DeviceAccount& it) { return has_work(it) && !it.board; };
  if (gpu.pool_gap || std::ranges::none_of(devices, has_work) ||
      std::ranges::any_of(devices, is_unplaced))
    return;
  for (DeviceAccount& account : devices) account.is_idle = account.board && !has_work(account);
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
    if (holders_of_each != 0)
      account.fragmentation = explain_fragmentation(retention, gpu, use, name, holders_of_each);
    report.devices.push_back(std::move(account));
  }
  mark_idle_contexts(gpu, report.devices);
  // cuda:2 before cuda:10, and the host last.
  std::ranges::stable_sort(report.devices, {}, [](const DeviceAccount& account) {
    return std::pair(account.device == "cpu", account.device.size());
  });
  add_gaps(snapshot, gpu, report);
  return report;
}

}  // namespace unpin
