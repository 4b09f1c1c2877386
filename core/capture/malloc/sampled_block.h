#pragma once

#include "snapshot/model.h"

namespace unpin::malloc {

/// An allocation that the preloaded sampler recorded, and that has not been freed.
struct SampledBlock {
  enum class Kind : uint8_t { Malloc, Mapping, PythonObject, Device };

  Address start{};
  uint64_t size = 0;    // that was asked for
  uint64_t weight = 0;  // the bytes that it stands for, its own among them
  /// Python's frames, with the native ones of the innermost Python call on top. The scopes of the C
  /// and C++ runtimes, the allocators and the interpreter have Origin::Standard.
  StackId stack = StackId::None;
  Kind kind = Kind::Malloc;
};

}  // namespace unpin::malloc
