#pragma once

#include "capture/arch/getters.h"

namespace unpin {

std::optional<uint64_t> arm64_field_returned_by(Address function, const ByteAt& byte_at);

}  // namespace unpin
