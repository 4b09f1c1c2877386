#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/ids.h"

namespace unpin {

using ByteAt = std::function<uint8_t(Address)>;

/// If the machine code at `function` only returns a word of the struct that its first argument
/// points at, the offset of that word. Nothing if it may compute or call anything.
std::optional<uint64_t> x64_field_returned_by(Address function, const ByteAt& byte_at);

}  // namespace unpin
