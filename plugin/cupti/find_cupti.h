#pragma once

namespace unpin::cupti {

/// A handle from dlopen, or null. CUPTI is never linked, because two copies of it can load, and
/// only the program's own would know of the program's profiler.
void* open_cupti();

}  // namespace unpin::cupti
