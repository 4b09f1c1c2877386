#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "capture/runtimes/release.h"

// Byte offsets in TensorFlow's structs. scripts/layouts fills in a row of them for each release.
namespace unpin::tensorflow {

struct HandleLayout {
  uint64_t device;
  uint64_t tensor;  // followed by a second one, which keeps operations from reusing the buffer
};

struct TensorLayout {
  uint64_t size, element_count, buffer;
};

/// ResourceHandle, and the tensor in a Var.
struct ResourceLayout {
  uint64_t size, resource, tensor;
};

struct Layout {
  Release release;
  HandleLayout handle;
  TensorLayout tensor;
  ResourceLayout resource;
};

/// Oldest first.
std::span<const Layout> layouts();

struct Dtype {
  std::string_view name;
  uint32_t bytes;  // 0 where the elements are objects, or not known here
};

/// For a tensorflow::DataType.
Dtype dtype_of(uint8_t index);

/// The size of an element of a `Buffer<T>`, from the name of T; 0 if it is not plain data.
uint32_t element_bytes(std::string_view type);

}  // namespace unpin::tensorflow
