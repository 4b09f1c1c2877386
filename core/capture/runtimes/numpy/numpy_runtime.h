#pragma once

#include <memory>

#include "capture/runtimes/runtime.h"

namespace unpin::numpy {

/// Arrays, their bases, and the objects in object arrays.
std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context);

}  // namespace unpin::numpy
