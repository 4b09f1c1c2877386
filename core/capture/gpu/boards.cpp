#include "capture/gpu/boards.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/text.h"

namespace unpin::gpu {
namespace {

using Devices = std::span<const NvmlDevice>;

/// NVML goes by the bus. CUDA puts the fastest first, which is the same if all are alike.
bool are_numbered_alike(const Environment& environment, Devices devices) {
  const auto order = environment.find("CUDA_DEVICE_ORDER");
  return (order != environment.end() && order->second == "PCI_BUS_ID") ||
         std::ranges::all_of(
             devices, [&](const NvmlDevice& device) { return device.name == devices[0].name; });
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
      return fail("The process uses a MIG instance, which unpin does not look up in NVML.",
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

Result<std::vector<Board>> boards_of(uint64_t pid, const Environment& environment,
                                     std::span<const NvmlDevice> devices) {
  const Result<std::vector<const NvmlDevice*>> visible = visible_devices(environment, devices);
  if (!visible) return fail(visible.error());
  const auto entry_on = [&](const NvmlDevice& device) {
    return std::ranges::find(device.processes, pid, &NvmlProcess::pid);
  };
  for (const NvmlDevice& device : devices) {
    if (entry_on(device) != device.processes.end() &&
        std::ranges::find(*visible, &device) == visible->end()) {
      return fail("The process uses a GPU that its CUDA_VISIBLE_DEVICES does not name.",
                  "Set the variable before CUDA starts, and do not change it afterwards.");
    }
  }
  std::vector<Board> boards;
  for (const NvmlDevice* device : *visible) {
    const auto entry = entry_on(*device);
    boards.push_back({cuda_device(boards.size()), device->name, device->uuid, device->total_bytes,
                      device->used_bytes,
                      entry == device->processes.end() ? std::nullopt : entry->bytes});
  }
  return boards;
}

}  // namespace unpin::gpu
