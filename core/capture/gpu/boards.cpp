#include "capture/gpu/boards.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>

#include "base/text.h"

namespace unpin::gpu {
namespace {

using Devices = std::span<const NvmlDevice>;

/// NVML goes by the bus. CUDA puts the fastest first, which is the same if all are alike.
bool are_numbered_alike(const Environment& environment, Devices devices) {
  const auto order = environment.find("CUDA_DEVICE_ORDER");
  if (order != environment.end() && order->second == "PCI_BUS_ID") return true;
  std::set<std::string_view> models;
  for (const NvmlDevice& device : devices) {
    if (!device.name.empty()) models.insert(device.name);  // a lost one has none
  }
  return models.size() <= 1;
}

const NvmlProcess* entry_on(const NvmlDevice& device, uint64_t pid) {
  const auto entry = std::ranges::find(device.processes, pid, &NvmlProcess::pid);
  return entry == device.processes.end() ? nullptr : &*entry;
}

/// A process can use only one MIG instance, and then no other device.
const NvmlDevice* instance_in_use(uint64_t pid, const Environment& environment, Devices devices) {
  const auto visible = environment.find("CUDA_VISIBLE_DEVICES");
  for (const NvmlDevice& device : devices) {
    for (const NvmlDevice& instance : device.instances) {
      const bool is_named = visible != environment.end() && visible->second == instance.uuid;
      if (is_named || entry_on(instance, pid) != nullptr) return &instance;
    }
  }
  return nullptr;
}

std::vector<std::string> visible_names(const Environment& environment, size_t count) {
  const auto visible = environment.find("CUDA_VISIBLE_DEVICES");
  if (visible != environment.end()) return absl::StrSplit(visible->second, ',');
  std::vector<std::string> all(count);
  for (size_t index = 0; index < count; ++index) all[index] = std::to_string(index);
  return all;
}

Result<std::vector<const NvmlDevice*>> visible_devices(const Environment& environment,
                                                       Devices devices) {
  std::vector<const NvmlDevice*> visible;
  for (std::string name : visible_names(environment, devices.size())) {
    absl::StripAsciiWhitespace(&name);
    if (name.starts_with("MIG-")) {
      return fail("The process uses a MIG instance that NVML does not list here.",
                  "`nvidia-smi` shows its total.");
    }
    auto device = std::ranges::find_if(devices, [&](const NvmlDevice& each) {
      return name.starts_with("GPU-") && each.uuid.starts_with(name);
    });
    if (const std::optional<uint64_t> index = parse_number(name);
        index && *index < devices.size()) {
      if (!are_numbered_alike(environment, devices)) {
        return fail("This machine's GPUs differ, so CUDA's numbers for them need not be NVML's.",
                    "Start the program with CUDA_DEVICE_ORDER=PCI_BUS_ID.");
      }
      device = devices.begin() + static_cast<ptrdiff_t>(*index);
    }
    if (device == devices.end()) break;  // CUDA also ignores all from the first bad entry
    visible.push_back(&*device);
  }
  return visible;
}

}  // namespace

Result<Boards> boards_of(uint64_t pid, const Environment& environment,
                         std::span<const NvmlDevice> devices) {
  const NvmlDevice* instance = instance_in_use(pid, environment, devices);
  const Result<std::vector<const NvmlDevice*>> visible =
      instance != nullptr ? std::vector{instance} : visible_devices(environment, devices);
  if (!visible) return fail(visible.error());
  for (const NvmlDevice& device : devices) {
    if (instance == nullptr && entry_on(device, pid) != nullptr &&
        std::ranges::find(*visible, &device) == visible->end()) {
      return fail("The process uses a GPU that its CUDA_VISIBLE_DEVICES does not name.",
                  "Set the variable before CUDA starts, and do not change it afterwards.");
    }
  }
  Boards boards;
  for (size_t ordinal = 0; ordinal < visible->size(); ++ordinal) {
    const NvmlDevice& device = *(*visible)[ordinal];
    if (device.gap) {
      boards.gaps.push_back({cuda_device(ordinal), *device.gap});
      continue;
    }
    Board& board = boards.read.emplace_back(board_of(device));
    board.device = cuda_device(ordinal);
    if (const NvmlProcess* entry = entry_on(device, pid)) board.process_bytes = entry->bytes;
  }
  return boards;
}

Board board_of(const NvmlDevice& device) {
  return {.name = device.name,
          .uuid = device.uuid,
          .total_bytes = device.total_bytes,
          .used_bytes = device.used_bytes,
          .reserved_bytes = device.reserved_bytes};
}

}  // namespace unpin::gpu
