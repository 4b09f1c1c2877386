#pragma once

#include "capture/target/target.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// Reads the target's heap at a moment when no collection is under way. A running target is held
/// only while its memory is read.
Result<Snapshot> capture(Target& target, Progress& progress);

/// Refuses what `capture` would refuse at once, without stopping the target.
Result<> check_readable(Target& target);

/// False only if the target can be read, and has not loaded Python.
bool may_run_python(Target& target);

}  // namespace unpin
