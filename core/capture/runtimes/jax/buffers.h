#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <optional>

#include "capture/runtimes/runtime.h"

namespace unpin::jax {

inline constexpr std::string_view kBuffer = "N3xla10PjRtBufferE";

/// Reads PjRt buffers, each of which is one shard of an array.
class Buffers {
 public:
  explicit Buffers(Workbench& bench);

  /// `bytes` is what its array says that it has; 0 if that is not known.
  NodeId node_at(Address buffer, uint32_t owners, uint64_t bytes);
  /// For one that only C++ has, such as a constant of an executable.
  void add_unreached(Address buffer);

  uint64_t unreadable() const { return unreadable_; }
  bool has_unnamed_device() const { return has_unnamed_device_; }

 private:
  void read(const python::Object& buffer);
  std::optional<uint64_t> bytes_of_shape(Address shape);
  void add_host_buffer(Buffer buffer, Address tracked_field);

  Workbench& bench_;
  python::Walker& walker_;
  Memory& memory_;
  ClassId class_;
  absl::flat_hash_map<NodeId, uint64_t> stated_bytes_;
  absl::flat_hash_set<Address> counted_data_;
  uint64_t unreadable_ = 0;
  bool has_unnamed_device_ = false;
};

}  // namespace unpin::jax
