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
  explicit Buffers(const RuntimeContext& context);

  /// Null unless a PjRtBuffer is at `buffer`. `bytes` is the size that its array gives it, or 0.
  python::Referent buffer_at(Address buffer, uint32_t owners, uint64_t bytes);
  /// Reports a buffer that only C++ holds, such as a constant of an executable.
  void add_unreached(Address buffer, python::Readout& out);

  uint64_t unreadable() const { return unreadable_; }

 private:
  void read(const python::Object& buffer, python::Readout& out);
  std::optional<uint64_t> bytes_of_shape(Address shape);
  Address unwrap(Address buffer, python::Readout& out);
  std::string device_of(Address space);
  void add_tracked(python::BufferReading buffer, Address tracked, python::Readout& out);

  python::HeapView& heap_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  ClassId class_;
  absl::flat_hash_map<Address, uint64_t> stated_bytes_;
  absl::flat_hash_set<Address> read_buffers_;
  absl::flat_hash_set<Address> counted_data_;
  uint64_t unreadable_ = 0;
};

}  // namespace unpin::jax
