#pragma once

#include <cstddef>
#include <vector>

namespace unpin {

void prefer_huge_pages(void* start, size_t bytes);

/// Reserves room that costs nothing until it is written. Faulting in a large column 4 KiB at a
/// time would take as long as filling it.
template <typename T>
void reserve_in_huge_pages(std::vector<T>& values, size_t count) {
  values.reserve(count);
  prefer_huge_pages(values.data(), values.capacity() * sizeof(T));
}

}  // namespace unpin
