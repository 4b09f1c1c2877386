#pragma once

#include "capture/reuse/touched_objects.h"

namespace unpin::reuse {

/// All that a capture would take from the changed part of the heap, at one of two moments. Objects
/// that are not pinned are numbered as they are met, so their addresses make no difference.
using Description = std::vector<uint64_t>;

/// Nothing if a changed block cannot be accounted for, or the description would be very long.
std::optional<Description> describe(const Moment& moment, const MemoryUses& uses,
                                    const TouchedObjects& touched);

}  // namespace unpin::reuse
