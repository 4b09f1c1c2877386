#pragma once

#include "snapshot/snapshot.h"

namespace unpin {

/// The stack of the thread that has the most frames, which is nearly always the one at work.
StackId deepest_running_stack(const Snapshot& snapshot);

}  // namespace unpin
