#include "capture/cpp/containers.h"

namespace unpin::cpp {

using platform::kWord;

std::optional<Vector> vector_at(Memory& memory, Address address, uint64_t stride) {
  const View words = memory.view(address, 3 * kWord);
  const uint64_t first = words.word(0), last = words.word(kWord), end = words.word(2 * kWord);
  if (!words || first > last || last > end || (last - first) % stride != 0 ||
      (end - first) % stride != 0 ||
      (end != first && !memory.is_mapped(Address{first}, end - first)))
    return std::nullopt;
  return Vector{Address{first}, (last - first) / stride, stride};
}

std::optional<std::vector<int64_t>> dimensions_in(Memory& memory, Address vector) {
  const std::optional<Vector> extents = vector_at(memory, vector, kWord);
  return extents ? dimensions_at(memory, extents->first, extents->size) : std::nullopt;
}

std::optional<std::vector<int64_t>> dimensions_at(Memory& memory, Address first, uint64_t rank) {
  constexpr uint64_t kHighestRank = 64;
  if (rank > kHighestRank || (rank != 0 && !memory.view(first, rank * kWord))) return std::nullopt;
  std::vector<int64_t> shape;
  for (uint64_t axis = 0; axis < rank; ++axis) {
    if (shape.emplace_back(memory.get<int64_t>(first + axis * kWord)) < 0) return std::nullopt;
  }
  return shape;
}

}  // namespace unpin::cpp
