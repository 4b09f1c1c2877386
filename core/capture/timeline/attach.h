#pragma once

#include "capture/timeline/timeline_log.h"
#include "snapshot/snapshot.h"

// Gives a snapshot its timeline.
namespace unpin {

/// Only the calls of PyTorch's CUDA allocator, which the other two also give it.
void attach_allocator_trace(Snapshot& snapshot, const TimelineLog& log);

/// For one that was taken at `stop`. The log may have grown since.
void attach_timeline(Snapshot& snapshot, const TimelineLog& log, const TimelineLog::Stop& stop,
                     bool ran_to_end);

/// For one that was taken just now, with the program still standing. `failed_bytes` is what it has
/// asked for in vain; nothing if it has not, and 0 if the size is not known. Without a log of that
/// device, the timeline is only the snapshot's buffers.
void attach_timeline_so_far(Snapshot& snapshot, const TimelineLog* log, const std::string& device,
                            std::optional<uint64_t> failed_bytes);

}  // namespace unpin
