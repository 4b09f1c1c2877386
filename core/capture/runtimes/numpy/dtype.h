#pragma once

#include <map>
#include <optional>
#include <string>

#include "capture/python/values.h"

namespace unpin::numpy {

struct Dtype {
  std::string name;
  uint32_t bytes = 0;
  bool is_indirect = false;  // its elements point at more memory
  bool holds_objects = false;
};

/// Reads `numpy.dtype` objects, which JAX and CuPy use too.
class Dtypes {
 public:
  explicit Dtypes(const python::Values& values) : values_(values) {}

  /// Null unless a dtype is at `object`.
  const Dtype* at(Address object);

 private:
  const python::Values& values_;
  std::map<Address, std::optional<Dtype>> known_;
};

}  // namespace unpin::numpy
