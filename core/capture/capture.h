#pragma once

#include "capture/target/target.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// Whether `lost_counts` is to have the stacks on which sampled objects were made. Only a watched
/// step can tell whether a count was lost there, so a caller that asks for them must sift them.
enum class Births : bool { Omitted, Kept };

/// Reads the target's heap at a moment when no collection is under way. A running target is held
/// only while its memory is read.
Result<Snapshot> capture(Target& target, Progress& progress, Births births = Births::Omitted);

/// Refuses what `capture` would refuse at once, without stopping the target.
Result<> check_readable(Target& target);

/// False only if the target can be read, and has not loaded Python.
bool may_run_python(Target& target);

}  // namespace unpin
