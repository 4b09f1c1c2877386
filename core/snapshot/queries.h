#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "snapshot/snapshot.h"

namespace unpin {

struct ClassName {
  std::string_view module;
  std::string_view name;
};

/// `isinstance` for a snapshot.
class Instances {
 public:
  Instances(const Snapshot& snapshot, std::initializer_list<ClassName> classes);

  bool contains(NodeId node) const { return matches_[raw(snapshot_.class_of[node])]; }

 private:
  const Snapshot& snapshot_;
  std::vector<bool> matches_;
};

struct DeviceBytes {
  StringId device{};
  uint64_t bytes = 0;
  uint64_t buffers = 0;
};

/// The buffers among `nodes`, summed for each device: accelerators first, then by size.
std::vector<DeviceBytes> bytes_by_device(const Snapshot& snapshot, std::span<const NodeId> nodes);

uint64_t buffer_bytes(const Snapshot& snapshot, std::span<const NodeId> nodes);
uint64_t native_bytes(const Snapshot& snapshot, std::span<const NodeId> nodes);
std::vector<NodeId> buffer_nodes(const Snapshot& snapshot);
/// The objects whose native memory is worth asking who holds them: those of the classes that have
/// much of it, except for the parts of tensors, which are asked about through their buffers.
std::vector<NodeId> payload_nodes(const Snapshot& snapshot);
bool is_host(const Snapshot& snapshot, StringId device);

/// When capture came upon a node: along the collector's lists, which is roughly from old to young,
/// and then breadth first. Nothing else may read a meaning into an id's number.
constexpr uint32_t discovery_order(NodeId node) { return raw(node); }

/// What a C field is called when only its offset is known.
inline std::string unnamed_field(uint64_t offset) {
  return "<field +" + std::to_string(offset) + ">";
}

/// All the memory that a device such as "cuda:0" has, if NVML told it at the capture.
std::optional<uint64_t> device_capacity(const Snapshot& snapshot, std::string_view device);

}  // namespace unpin
