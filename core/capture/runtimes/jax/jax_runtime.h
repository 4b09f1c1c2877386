#pragma once

#include <memory>

#include "capture/runtimes/runtime.h"

namespace unpin::jax {

/// Arrays and the buffers of their shards. jaxlib ships no headers for them, so their fields are
/// found by RTTI and by their contents.
std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context);

}  // namespace unpin::jax
