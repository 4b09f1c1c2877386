#pragma once

#include <memory>

#include "capture/runtimes/runtime.h"

namespace unpin::tensorflow {

/// Eager tensors, variables and graphs.
std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context);

}  // namespace unpin::tensorflow
