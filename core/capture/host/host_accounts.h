#pragma once

#include "capture/host/block_uses.h"

namespace unpin::host {

/// Divides the resident bytes by their use. Run it last, when all buffers are known.
HostState account_for_host(const Evidence& evidence, Progress& progress);

/// Adds what only the kernel of a running process knows, besides its pages.
void add_surroundings(pid_t pid, HostState& host);

}  // namespace unpin::host
