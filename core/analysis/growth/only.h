#pragma once

#include <cstdint>

namespace unpin {

/// What a report is narrowed to, for a test that asserts one thing.
enum class Only : uint8_t { Everything, Objects, Tensors, Cycles };

}  // namespace unpin
