#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace unpin {

/// Takes the next piece of a file. After it has returned false, further pieces are in vain.
using Sink = std::function<bool(std::string_view)>;

/// `write_atomically` for contents that are too large to hold: `produce` gives them piece by piece.
/// It may throw, and leaves nothing behind then. Returns the size of the file.
Result<uint64_t> stream_atomically(const std::string& path,
                                   const std::function<void(const Sink&)>& produce,
                                   mode_t mode = 0666);

}  // namespace unpin
