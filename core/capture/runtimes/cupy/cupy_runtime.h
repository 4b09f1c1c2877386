#pragma once

#include <memory>

#include "capture/runtimes/runtime.h"

namespace unpin::cupy {

/// Arrays and the allocations that they point into.
std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context);

}  // namespace unpin::cupy
