#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// Byte offsets in PyTorch's structs. Where releases differ, each form is listed and the reader
// takes the one that the target's own pointers and RTTI confirm.
namespace unpin::torch {

inline constexpr unsigned kOldestMinor = 4, kNewestMinor = 16;  // of torch 2, as measured

inline constexpr std::string_view kTensorImpl = "N3c1010TensorImplE";
inline constexpr std::string_view kStorageImpl = "N3c1011StorageImplE";
inline constexpr std::string_view kAutogradMeta = "N5torch8autograd12AutogradMetaE";
inline constexpr std::string_view kViewMeta = "N5torch8autograd22DifferentiableViewMetaE";
inline constexpr std::string_view kNode = "N5torch8autograd4NodeE";

inline constexpr std::string_view kAllocator = "N3c109AllocatorE";
inline constexpr std::string_view kMappedFile = "N2at12MapAllocatorE";

inline constexpr uint64_t kStrongCount = 8;

/// How a Python wrapper (THPVariable, THPStorage) and its C++ object own each other.
struct WrapperLayout {
  uint64_t impl;
  /// The wrapper always owns the impl, and the impl owns the wrapper as well while it has another
  /// owner. Otherwise exactly one of them owns the other.
  bool mutual;
};
inline constexpr std::array kWrapperLayouts{
    WrapperLayout{.impl = 16, .mutual = true},   // from 2.10
    WrapperLayout{.impl = 24, .mutual = false},  // a MaybeOwned, through 2.9
};

inline constexpr uint64_t kTensorStorage = 16, kTensorAutogradMeta = 24;

struct TensorLayout {
  uint64_t wrapper, rank, sizes, element_count, dtype;
};
inline constexpr std::array kTensorLayouts{
    TensorLayout{.wrapper = 48, .rank = 56, .sizes = 64, .element_count = 152, .dtype = 160},
    TensorLayout{.wrapper = 56, .rank = 64, .sizes = 72, .element_count = 160, .dtype = 168},
};
inline constexpr uint64_t kInlineSizes = 5;

inline constexpr uint64_t kStorageData = 16, kStorageDeviceType = 40, kStorageDeviceIndex = 41;
inline constexpr uint64_t kStorageBytes = 48, kStorageIsSymbolic = 56, kStorageWrapper = 80;

inline constexpr uint64_t kStorageContext = 32;  // what the data's deleter is called with
inline constexpr auto kStorageAllocatorOffsets = std::to_array<uint64_t>({64, 72});
// In the context of from_blob: the first capture of its std::function, after or before the pointer.
inline constexpr auto kLenderOffsets = std::to_array<uint64_t>({8, 0});

// AutogradMeta starts with a std::string: 32 bytes, or 8 in wheels with the pre-C++11 ABI.
inline constexpr auto kGradOffsets = std::to_array<uint64_t>({40, 16});
inline constexpr uint64_t kGradFnAfterGrad = 8;
inline constexpr auto kViewBaseOffsets = std::to_array<uint64_t>({184, 200, 192, 168, 176});

struct Dtype {
  std::string_view name;
  uint32_t bytes;
};

/// For a c10::ScalarType; the size is 0 for one that is not known here.
Dtype dtype_of(uint16_t index);

/// Empty for the meta device, which owns no memory.
std::string device_name(uint8_t type, int8_t index);

}  // namespace unpin::torch
