#pragma once

#include <optional>
#include <string>

#include "capture/target/memory.h"

// The containers of the C++ standard library, as they lie in a target's memory.
namespace unpin::cpp {

/// The elements of a `std::vector`.
struct Vector {
  Address first{};
  uint64_t size = 0;
  uint64_t stride = 0;

  Address operator[](uint64_t index) const { return first + index * stride; }
};

/// Nothing unless the three words at `address` could be a vector of elements of that size.
std::optional<Vector> vector_at(Memory& memory, Address address, uint64_t stride);

/// The integers of a `std::vector<int64_t>` of a tensor's few dimensions.
std::optional<std::vector<int64_t>> dimensions_in(Memory& memory, Address vector);

/// `rank` 64-bit integers; nothing for a rank or an extent that no tensor has.
std::optional<std::vector<int64_t>> dimensions_at(Memory& memory, Address first, uint64_t rank);

}  // namespace unpin::cpp
