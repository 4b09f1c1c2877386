#include "snapshot/queries.h"

#include <algorithm>
#include <tuple>

#include "snapshot/gpu_state.h"

namespace unpin {

Instances::Instances(const Snapshot& snapshot, std::initializer_list<ClassName> classes)
    : snapshot_(snapshot), matches_(snapshot.classes.size()) {
  const auto is_named = [&](ClassId id) {
    return std::ranges::any_of(classes, [&](const ClassName& wanted) {
      return snapshot.strings[snapshot.classes[id].name] == wanted.name &&
             snapshot.strings[snapshot.classes[id].module] == wanted.module;
    });
  };
  for (const ClassId id : snapshot.classes.ids()) {
    matches_[raw(id)] = is_named(id) || std::ranges::any_of(snapshot.ancestors_of(id), is_named);
  }
}

bool is_host(const Snapshot& snapshot, StringId device) {
  return snapshot.strings[device] == "cpu";
}

std::optional<uint64_t> device_capacity(const Snapshot& snapshot, std::string_view device) {
  if (!snapshot.gpu) return std::nullopt;
  const auto board = std::ranges::find(snapshot.gpu->boards, device, &Board::device);
  if (board == snapshot.gpu->boards.end()) return std::nullopt;
  return board->total_bytes;
}

std::vector<DeviceBytes> bytes_by_device(const Snapshot& snapshot, std::span<const NodeId> nodes) {
  std::vector<DeviceBytes> devices;
  for (const NodeId node : nodes) {
    const Buffer* buffer = snapshot.buffer(node);
    if (buffer == nullptr) continue;
    auto total = std::ranges::find(devices, buffer->device, &DeviceBytes::device);
    if (total == devices.end()) total = devices.insert(total, {buffer->device});
    total->bytes += buffer->bytes;
    ++total->buffers;
  }
  std::ranges::sort(devices, {}, [&](const DeviceBytes& total) {
    return std::tuple(is_host(snapshot, total.device), ~total.bytes,
                      snapshot.strings[total.device]);
  });
  return devices;
}

uint64_t buffer_bytes(const Snapshot& snapshot, std::span<const NodeId> nodes) {
  uint64_t bytes = 0;
  for (const DeviceBytes& total : bytes_by_device(snapshot, nodes)) bytes += total.bytes;
  return bytes;
}

uint64_t native_bytes(const Snapshot& snapshot, std::span<const NodeId> nodes) {
  uint64_t bytes = 0;
  for (const NodeId node : nodes) bytes += snapshot.native_bytes(node);
  return bytes;
}

std::vector<NodeId> payload_nodes(const Snapshot& snapshot) {
  constexpr uint64_t kLeastOfAClass = uint64_t{256} << 10U, kLeastOfEach = uint64_t{16} << 10U;
  Column<ClassId, uint64_t> by_class(snapshot.classes.size(), 0);
  for (const NativePayload& payload : snapshot.payloads)
    by_class[snapshot.class_of[payload.node]] += payload.bytes;
  std::vector<NodeId> nodes;
  for (const NativePayload& payload : snapshot.payloads) {
    const Shape shape = snapshot.shape(payload.node);
    if ((shape == Shape::Object || shape == Shape::Native) && payload.bytes >= kLeastOfEach &&
        by_class[snapshot.class_of[payload.node]] >= kLeastOfAClass)
      nodes.push_back(payload.node);
  }
  return nodes;
}

std::vector<NodeId> buffer_nodes(const Snapshot& snapshot) {
  std::vector<NodeId> nodes;
  nodes.reserve(snapshot.buffers.size());
  for (const Buffer& buffer : snapshot.buffers) nodes.push_back(buffer.node);
  return nodes;
}

}  // namespace unpin
