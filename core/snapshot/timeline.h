#pragma once

#include <vector>

#include "snapshot/model.h"

// The large blocks of one device over a whole run. Time is counted in allocations: block `n` is
// allocated at time `n`. The records are stored in .unpin files as they are here.
namespace unpin {

/// Sums of blocks up to these sizes cannot overflow. The second is for the last, which may have
/// failed.
inline constexpr uint64_t kLargestTimedBlock = uint64_t{1} << 40U,
                          kLargestRequest = uint64_t{1} << 62U;

struct TimedBlock {
  uint64_t bytes = 0;
  uint32_t freed_before = kNone;  // the first time at which it is gone; kNone if there is none
  StackId allocated_on = StackId::None;
  StackId freed_on = StackId::None;
  NodeId buffer = NodeId::None;  // that the snapshot has in it

  bool is_freed() const { return freed_before != kNone; }
};

enum class MomentFlag : uint32_t {
  Failure = 1,    // its block was asked for, and not given
  RanToEnd = 2,   // the timeline goes on to a good end of the program
  NoHistory = 4,  // the blocks are only the snapshot's buffers
  CutShort = 8,   // the log was full before the program ended
};

/// When the snapshot was taken.
struct Moment {
  uint32_t block = 0;  // that was being allocated; it has no bytes if none was
  StringId device{};
  Flags<MomentFlag> flags;
  uint32_t reserved = 0;
};

struct DevicePeak {
  uint64_t bytes = 0;
  StringId device{};
  uint32_t reserved = 0;
};

struct Timeline {
  std::vector<Moment> moments;  // one
  std::vector<TimedBlock> blocks;
  std::vector<DevicePeak> other_devices;

  const Moment& moment() const { return moments.front(); }
  uint32_t now() const { return moment().block; }
  uint32_t size() const { return static_cast<uint32_t>(blocks.size()); }
  bool is_live_now(uint32_t block) const {
    return block <= now() && blocks[block].freed_before > now();
  }
};

}  // namespace unpin
