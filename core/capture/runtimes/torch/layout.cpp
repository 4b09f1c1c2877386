#include "capture/runtimes/torch/layout.h"

#include <fmt/format.h>

#include <array>

namespace unpin::torch {

std::span<const Layout> layouts() {
  static constexpr auto kLayouts = std::to_array<Layout>({
#include "capture/runtimes/torch/layouts.inc"
  });
  return kLayouts;
}

std::vector<Layout> layouts_on(const Architecture& architecture) {
  std::vector<Layout> rows(layouts().begin(), layouts().end());
  for (Layout& row : rows) {
    NodeLayout& node = row.node;
    for (uint64_t* after_mutex : {&row.meta.base, &node.size, &node.next, &node.wrapper,
                                  &node.pre_hooks, &node.tensor_hooks, &node.post_hooks,
                                  &node.inputs, &node.variable, &node.inner, &node.context}) {
      if (*after_mutex != 0) *after_mutex += architecture.longer_mutex;
    }
  }
  return rows;
}

Dtype dtype_of(uint16_t index) {
  // clang-format off
  constexpr auto kDtypes = std::to_array<Dtype>({
      {"uint8", 1}, {"int8", 1}, {"int16", 2}, {"int32", 4}, {"int64", 8}, {"float16", 2},
      {"float32", 4}, {"float64", 8}, {"complex32", 4}, {"complex64", 8}, {"complex128", 16},
      {"bool", 1}, {"qint8", 1}, {"quint8", 1}, {"qint32", 4}, {"bfloat16", 2}, {"quint4x2", 1},
      {"quint2x4", 1}, {"bits1x8", 1}, {"bits2x4", 1}, {"bits4x2", 1}, {"bits8", 1}, {"bits16", 2},
      {"float8_e5m2", 1}, {"float8_e4m3fn", 1}, {"float8_e5m2fnuz", 1}, {"float8_e4m3fnuz", 1},
      {"uint16", 2}, {"uint32", 4}, {"uint64", 8},
      {"uint1", 1}, {"uint2", 1}, {"uint3", 1}, {"uint4", 1}, {"uint5", 1}, {"uint6", 1}, {"uint7", 1},
      {"int1", 1}, {"int2", 1}, {"int3", 1}, {"int4", 1}, {"int5", 1}, {"int6", 1}, {"int7", 1},
      {"float8_e8m0fnu", 1}, {"float4_e2m1fn_x2", 1}, {"bcomplex32", 4}, {"float8_e5m3fnu", 1},
  });
  // clang-format on
  return index < kDtypes.size() ? kDtypes[index] : Dtype{"unknown", 0};
}

std::string device_name(uint8_t type, int8_t index) {
  constexpr auto kDeviceTypes = std::to_array<std::string_view>(
      {"cpu",  "cuda", "mkldnn", "opengl", "opencl", "ideep", "hip",
       "fpga", "maia", "xla",    "vulkan", "metal",  "xpu",   "mps",
       "meta", "hpu",  "ve",     "lazy",   "ipu",    "mtia",  "privateuseone"});
  const std::string name =
      type < kDeviceTypes.size() ? std::string(kDeviceTypes[type]) : fmt::format("device{}", type);
  if (name == "meta") return {};
  return index < 0 || name == "cpu" ? name : fmt::format("{}:{}", name, int{index});
}

}  // namespace unpin::torch
