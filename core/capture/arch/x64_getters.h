#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/ids.h"

namespace unpin {

using ByteAt = std::function<uint8_t(Address)>;

/// If the machine code at `function` can return one word of the struct that its first argument
/// points at, with no call on the way, the offset of that word.
std::optional<uint64_t> x64_field_returned_by(Address function, const ByteAt& byte_at);

}  // namespace unpin
