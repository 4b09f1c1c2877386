#include "capture/gpu/cupti_ledger.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "capture/gpu/ledger_format.h"

namespace unpin::gpu {
namespace {

using cupti::Kind;
using cupti::Status;

constexpr auto kKindNames =
    std::to_array<std::string_view>({"", "plain", "stream-ordered", "virtual", "managed", "pinned",
                                     "registered", "imported", "graph"});
static_assert(kKindNames.size() == raw(Kind::Last) + 1);

constexpr const char* kTurnOn =
    "Start it with `unpin run --cupti`, or with CUDA_INJECTION64_PATH set to libunpin_cupti.so.";

Error why_not_loaded(Memory& memory, const Environment& environment) {
  const auto injection = environment.find("CUDA_INJECTION64_PATH");
  if (injection == environment.end() || injection->second.empty())
    return {"The process was started without the ledger.", kTurnOn};
  const std::string path = printable(injection->second);
  if (file_name(path) != cupti::kLibraryName) {
    return {fmt::format("CUDA_INJECTION64_PATH names another tool, {}.", path),
            "Run the program without that tool, with `unpin run --cupti`."};
  }
  if (!find_library(memory, "libcuda.so")) {
    return {"No CUDA driver is loaded in the process, so nothing has started the ledger.",
            "Check that `nvidia-smi` works, and look again once the program has used the GPU."};
  }
  return {fmt::format("The CUDA driver has not loaded {}.", path),
          "Check that the file is there, and that the variable is set before CUDA starts."};
}

Error why_not_recording(const cupti::Header& header) {
  switch (header.status) {
    case Status::NotStarted:
    case Status::Recording: break;
    case Status::NoDriver:
      return {"The ledger was started, but found no working CUDA driver.",
              "Check that `nvidia-smi` works."};
    case Status::NoCupti:
      return {"The ledger found no CUPTI library that suits the driver.",
              "Install the wheel nvidia-cuda-cupti, or set UNPIN_CUPTI_LIBRARY to a libcupti.so."};
    case Status::OtherSubscriber:
      return {"Another tool had subscribed to CUPTI, which would not take a second.",
              "Run the program without Nsight, cuda-gdb or a framework's profiler."};
    case Status::Refused:
      return {fmt::format("CUPTI refused the ledger with error {}.", header.code),
              "Check that `nvidia-smi` works, and that the driver is no older than CUPTI."};
    case Status::Stopped:
      return {fmt::format("CUPTI shut itself down with error {}, so the ledger is out of date.",
                          header.code),
              "Run the program again."};
    case Status::Forked:
      return {"The process was forked after CUDA started, so its ledger is its parent's.",
              "Look at the parent, or start workers with the `spawn` method."};
    case Status::Overflowed:
      return {fmt::format("The ledger ran out of room; it holds {} live allocations.",
                          format_count(cupti::kMostRows)),
              "Look earlier in the run."};
  }
  return {
      "The ledger is loaded, but the CUDA driver has not started it.",
      "Load it through CUDA_INJECTION64_PATH, and look again once the program has used the GPU."};
}

std::string device_name(int16_t device) {
  if (device == cupti::kHost) return "cpu";
  return device < 0 ? "unknown device" : cuda_device(device);
}

std::optional<size_t> segment_at(std::span<const PoolSegment> pool, Address address) {
  const auto next = std::ranges::upper_bound(pool, address, {}, &PoolSegment::address);
  if (next == pool.begin() || address >= std::prev(next)->address + std::prev(next)->bytes)
    return std::nullopt;
  return std::prev(next) - pool.begin();
}

/// A MemPool's own allocator may cut several segments from one allocation.
void note_backed(std::span<const PoolSegment> pool, const cupti::Row& row,
                 std::vector<bool>& is_backed) {
  const Address start{row.address};
  if (const std::optional<size_t> segment = segment_at(pool, start)) is_backed[*segment] = true;
  for (auto next = std::ranges::upper_bound(pool, start, {}, &PoolSegment::address);
       next != pool.end() && raw(next->address) - row.address < row.bytes; ++next)
    is_backed[next - pool.begin()] = true;
}

/// Only a MemPool can have an allocator of its own, which may unmap its segments, as vLLM's does to
/// sleep. If another segment has no row, it is the ledger that has missed calls.
void mark_unmapped(std::span<PoolSegment> pool, const std::vector<bool>& is_backed) {
  for (size_t index = 0; index < pool.size(); ++index) {
    if (!is_backed[index] && !pool[index].flags.has(SegmentFlag::Private)) return;
  }
  for (size_t index = 0; index < pool.size(); ++index)
    pool[index].flags.set(SegmentFlag::Unmapped, !is_backed[index]);
}

}  // namespace

Result<> read_cupti_ledger(Memory& memory, const Environment& environment, GpuState& gpu,
                           std::vector<std::string>& warnings) {
  const std::optional<LoadedLibrary> agent = find_library(memory, cupti::kLibraryName);
  if (!agent) return fail(why_not_loaded(memory, environment));
  const Address ledger = agent->image.find_symbol(cupti::kLedgerSymbol);
  const auto header = memory.get<cupti::Header>(ledger);
  const auto unreadable = [] {
    return fail("The ledger is damaged, or is that of another version of unpin.",
                "Run the program with the libunpin_cupti.so that came with this unpin.");
  };
  if (header.magic != 0 && (header.magic != cupti::kMagic || header.version != cupti::kVersion))
    return unreadable();
  if (header.status != Status::Recording) return fail(why_not_recording(header));
  const uint64_t size = uint64_t{std::min(header.rows_used, cupti::kMostRows)} * sizeof(cupti::Row);
  const View rows = memory.view(ledger + offsetof(cupti::Ledger, rows), size);
  if (rows.size() != header.rows_used * sizeof(cupti::Row)) return unreadable();

  std::map<std::tuple<int16_t, Kind, uint16_t, bool>, DriverBytes> sums;
  std::vector<bool> is_backed;
  is_backed.reserve(gpu.segments.size());
  // Such an allocator may also hand out the host's own memory.
  for (const PoolSegment& segment : gpu.segments)
    is_backed.push_back(memory.is_mapped(segment.address, 1));
  std::vector<IpcMemory> shared;
  for (uint64_t offset = 0; offset < rows.size(); offset += sizeof(cupti::Row)) {
    const auto row = rows.get<cupti::Row>(offset);
    // A row that is half written belongs to a call that has not returned.
    if (row.sequence % 2 != 0 || row.kind == Kind::Empty) continue;
    if (row.kind > Kind::Last || row.library >= cupti::kMostLibraries) return unreadable();
    const bool in_pool = segment_at(gpu.segments, Address{row.address}).has_value();
    note_backed(gpu.segments, row, is_backed);
    if (row.handle_hash != 0) {
      shared.push_back(
          {device_name(row.device), row.kind != Kind::Imported, row.handle_hash, 0, row.bytes});
    }
    DriverBytes& sum = sums[{row.device, row.kind, row.library, in_pool}];
    if (sum.allocations++ == 0) {
      const Address path =
          ledger + offsetof(cupti::Ledger, libraries) + row.library * sizeof(cupti::Path);
      sum.device = device_name(row.device);
      sum.kind = kKindNames[raw(row.kind)];
      sum.library = printable(memory.c_string(path, sizeof(cupti::Path)));
      sum.in_pool = in_pool;
    }
    sum.bytes += row.bytes;
  }
  for (auto& [key, sum] : sums) gpu.driver.push_back(std::move(sum));
  gpu.ipc = std::move(shared);
  mark_unmapped(gpu.segments, is_backed);
  if (header.code != cupti::kSharesCupti) {
    warnings.emplace_back(
        "The ledger is CUPTI's only subscriber, so torch.profiler and other profilers record "
        "nothing on the GPU in this run. Profile without --cupti.");
  }
  return {};
}

}  // namespace unpin::gpu
