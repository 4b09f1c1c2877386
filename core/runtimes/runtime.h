#pragma once

#include "python/walker.h"

namespace unpin {

/// What unpin knows about one tensor library. Its constructor teaches the walker the library's
/// types; their readers add buffers, tensors and C++ edges during the walk.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  /// Runs when all edges are found and named: states the version and what could not be read.
  virtual void finish() = 0;
};

}  // namespace unpin
