#pragma once

#include "capture/reuse/baseline.h"

namespace unpin::reuse {

/// Whether a capture of `memory` would only repeat `snapshot`, the baseline's. It would if nothing
/// has changed but numbers, stale words, and Python objects that were replaced by their like. In
/// doubt the answer is no. After a yes the copy is the baseline's again, and otherwise as it was.
bool is_same_heap(Memory& memory, const python::Interpreter& python, CopyChanges& changes,
                  const Surroundings& surroundings, const Baseline& baseline,
                  const Snapshot& snapshot);

}  // namespace unpin::reuse
