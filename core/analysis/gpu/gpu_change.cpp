#include "analysis/gpu/gpu_change.h"

namespace unpin {
namespace {

using Lines = std::vector<BreakdownLine>;

Lines lines_of(const GpuReport& report, const std::string& device) {
  const auto account = std::ranges::find(report.devices, device, &DeviceAccount::device);
  return account == report.devices.end() ? Lines() : account->lines;
}

/// A line that a snapshot lacks is zero, unless its source was missing then.
std::optional<uint64_t> bytes_in(const GpuReport& report, const Lines& lines,
                                 const BreakdownLine& line) {
  const auto same = std::ranges::find(lines, line.id, &BreakdownLine::id);
  if (same != lines.end()) return same->bytes;
  // Without the allocator or the ledger, the same tensors are under another line.
  const bool may_be_elsewhere = line.id.starts_with("pool") || line.id.starts_with("tensors");
  const bool was_missing = std::ranges::any_of(report.gaps, [&](const GpuGap& gap) {
    return line.source.find(gap.source) != std::string::npos ||
           (may_be_elsewhere && gap.source != "NVML");
  });
  // This one is shown only for want of the ledger.
  return was_missing || line.id == "outside_pool" ? std::nullopt : std::optional<uint64_t>(0);
}

}  // namespace

std::vector<GpuChange> compare_gpus(const GpuReport& before, const GpuReport& after) {
  std::vector<GpuChange> changes;
  for (const GpuReport* report : {&after, &before}) {
    for (const DeviceAccount& account : report->devices) {
      const auto tells_more = [](const BreakdownLine& line) {
        // TensorFlow has a pool on the host even if it has no GPU.
        return line.bytes && line.source != "heap" && !line.id.starts_with("host_pool");
      };
      if (std::ranges::none_of(account.lines, tells_more) ||
          std::ranges::count(changes, account.device, &GpuChange::device) != 0)
        continue;
      const Lines earlier = lines_of(before, account.device);
      const Lines later = lines_of(after, account.device);
      GpuChange& change = changes.emplace_back(GpuChange{{unite(earlier, later)}, account.device});
      for (BreakdownLine& line : change.lines) {
        change.before.push_back(bytes_in(before, earlier, line));
        line.bytes = bytes_in(after, later, line);
      }
    }
  }
  return changes;
}

}  // namespace unpin
