#include "capture/runtimes/numpy/dtype.h"

namespace unpin::numpy {
namespace {

namespace abi = python::abi;

std::optional<Dtype> read_dtype(const python::Values& values, Address object) {
  constexpr uint64_t kScalarType = 16;
  Address base = values.field(object, abi::kType);
  for (int depth = 0; values.type_name(base) != "numpy.dtype"; ++depth) {
    if (depth == 8) return std::nullopt;
    base = values.field(base, abi::kTpBase);
  }
  // NumPy 2 widened the flags and the size, and moved them back.
  constexpr uint64_t kSizeOfVersion1 = 96;
  constexpr uint8_t kHasObjects = 1;
  const bool is_version_1 = values.basic_size(base) == kSizeOfVersion1;
  const std::string name = values.type_name(values.field(object, kScalarType));
  const auto flags = values.get<uint8_t>(object, (is_version_1 ? 27 : 32));
  Dtype dtype{name.substr(name.rfind('.') + 1),
              values.get<uint32_t>(object, (is_version_1 ? 32 : 40))};
  // A StringDType, whose scalars are str, has the flag without holding objects.
  dtype.is_indirect = (flags & kHasObjects) != 0;
  dtype.holds_objects = dtype.is_indirect && name != "str";
  if (dtype.name.ends_with('_')) dtype.name.pop_back();
  return dtype;
}

}  // namespace

const Dtype* Dtypes::at(Address object) {
  const auto [entry, is_new] = known_.try_emplace(object);
  if (is_new) entry->second = read_dtype(values_, object);
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace unpin::numpy
