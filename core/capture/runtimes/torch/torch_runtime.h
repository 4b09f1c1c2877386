#pragma once

#include <memory>

#include "capture/runtimes/runtime.h"

namespace unpin::torch {

/// Tensors, storages and the autograd graph.
std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context);

}  // namespace unpin::torch
