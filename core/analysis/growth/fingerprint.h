#pragma once

#include "analysis/growth/only.h"
#include "base/progress.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// A hash of how much there is at each place, of the things that `only` asks about. Addresses and
/// ids are no part of it, so a step that replaces its objects by others like them leaves it as it
/// was, and one that adds to any holder changes it. It costs far less than a diagnosis, and needs
/// neither sites nor the native search. `cached_names` is how many of the references to strings
/// that no edge explains are in the interpreter's caches, and so no leak.
uint64_t fingerprint_of(const Snapshot& snapshot, Only only, uint64_t cached_names,
                        Progress& progress);

}  // namespace unpin
