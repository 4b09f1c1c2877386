#include "capture/runtimes/tensorflow/layout.h"

#include <array>

namespace unpin::tensorflow {

std::span<const Layout> layouts() {
  static constexpr auto kLayouts = std::to_array<Layout>({
#include "capture/runtimes/tensorflow/layouts.inc"
  });
  return kLayouts;
}

Dtype dtype_of(uint8_t index) {
  // clang-format off
  constexpr auto kDtypes = std::to_array<Dtype>({
      {"unknown", 0}, {"float32", 4}, {"float64", 8}, {"int32", 4}, {"uint8", 1}, {"int16", 2},
      {"int8", 1}, {"string", 0}, {"complex64", 8}, {"int64", 8}, {"bool", 1}, {"qint8", 1},
      {"quint8", 1}, {"qint32", 4}, {"bfloat16", 2}, {"qint16", 2}, {"quint16", 2}, {"uint16", 2},
      {"complex128", 16}, {"float16", 2}, {"resource", 0}, {"variant", 0}, {"uint32", 4},
      {"uint64", 8}, {"float8_e5m2", 1}, {"float8_e4m3fn", 1}, {"float8_e4m3fnuz", 1},
      {"float8_e4m3b11fnuz", 1}, {"float8_e5m2fnuz", 1}, {"int4", 1}, {"uint4", 1}, {"int2", 1},
      {"uint2", 1},
  });
  // clang-format on
  return index < kDtypes.size() ? kDtypes[index] : kDtypes[0];
}

uint32_t element_bytes(std::string_view type) {
  // A type has the size of the first of these that its name contains.
  // clang-format off
  constexpr auto kParts = std::to_array<Dtype>({
      {"complex<double", 16}, {"complex<float", 8}, {"float8", 1}, {"float4", 1}, {"intN", 1},
      {"bfloat16", 2}, {"half", 2}, {"Int8", 1}, {"Int16", 2}, {"Int32", 4}, {"double", 8},
      {"float", 4}, {"long", 8}, {"short", 2}, {"char", 1}, {"bool", 1}, {"int", 4}, {"tstring", 24},
  });
  // clang-format on
  const auto* found = std::ranges::find_if(
      kParts, [&](const Dtype& part) { return type.find(part.name) != std::string_view::npos; });
  return found == kParts.end() ? 0 : found->bytes;
}

}  // namespace unpin::tensorflow
