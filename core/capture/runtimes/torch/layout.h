#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "capture/runtimes/release.h"

// Byte offsets in PyTorch's structs. scripts/layouts fills in a row of them for each release.
namespace unpin::torch {

inline constexpr std::string_view kTensorImpl = "N3c1010TensorImplE";
inline constexpr std::string_view kStorageImpl = "N3c1011StorageImplE";
inline constexpr std::string_view kNode = "N5torch8autograd4NodeE";

inline constexpr uint64_t kStrongCount = 8;  // in an intrusive_ptr_target

/// How a Python wrapper (THPVariable, THPStorage) and its C++ object own each other.
struct WrapperLayout {
  uint64_t impl;
  /// The wrapper always owns the impl, and the impl owns the wrapper as well while it has another
  /// owner. Otherwise exactly one of them owns the other.
  bool mutual;
};

struct TensorLayout {
  uint64_t size, storage, meta, wrapper, rank, sizes, element_count, dtype;
};

struct StorageLayout {
  uint64_t data;
  uint64_t context;  // what the data's deleter is called with
  uint64_t device, bytes, is_symbolic, allocator, wrapper;
};

/// AutogradMeta, and the base of a view in DifferentiableViewMeta.
struct MetaLayout {
  uint64_t grad, grad_fn, hooks, post_hook, base;
};

struct NodeLayout {
  uint64_t size;
  bool intrusive;  // otherwise a shared_ptr owns it
  uint64_t next, edge_size, wrapper, pre_hooks, tensor_hooks, post_hooks, inputs;
  uint64_t variable;  // of AccumulateGrad
  uint64_t inner;     // of CopySlices
  uint64_t context;   // of PyNode; 0 where the ctx is the node's wrapper
};

struct SavedLayout {
  uint64_t size, flags, hooks, grad_fn, accumulator;
};

/// THPFunction, the `ctx` of a custom Function.
struct ContextLayout {
  uint64_t size, saved, node;
};

struct Layout {
  Release release;
  WrapperLayout wrapper;
  TensorLayout tensor;
  StorageLayout storage;
  MetaLayout meta;
  NodeLayout node;
  SavedLayout saved;
  ContextLayout context;
};

/// Oldest first, for x86-64.
std::span<const Layout> layouts();

/// AutogradMeta and Node each hold a mutex, whose size depends on the processor.
std::vector<Layout> layouts_on(const Architecture& architecture);

struct Dtype {
  std::string_view name;
  uint32_t bytes;
};

/// For a c10::ScalarType; the size is 0 for one that is not known here.
Dtype dtype_of(uint16_t index);

/// Empty for the meta device, which owns no memory.
std::string device_name(uint8_t type, int8_t index);

}  // namespace unpin::torch
