#pragma once

namespace unpin::cupti {

/// The major version of the driver that is loaded; 0 if none is, or if it is a stub.
int driver_version();

/// A handle from dlopen, or null. CUPTI is never linked, because two copies of it can load, and
/// only the program's own would know of the program's profiler.
void* open_cupti(int driver_version);

}  // namespace unpin::cupti
