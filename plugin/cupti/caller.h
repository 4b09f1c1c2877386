#pragma once

#include <string_view>

namespace unpin::cupti {

/// The path of the nearest library on this thread's stack that is not CUDA's or ours; empty if
/// there is none. It is valid while that library is loaded.
std::string_view calling_library();

}  // namespace unpin::cupti
