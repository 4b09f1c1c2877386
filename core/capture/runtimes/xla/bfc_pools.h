#pragma once

#include <memory>

#include "capture/runtimes/runtime.h"

namespace unpin::xla {

/// The device of a buffer whose own fields do not tell.
inline constexpr std::string_view kUnnamedDevice = "accelerator";

/// The BFC allocators of JAX and TensorFlow. It records their bytes, and puts each buffer that is
/// in one on that allocator's device, so it must finish before the runtimes of those two.
std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context);

}  // namespace unpin::xla
