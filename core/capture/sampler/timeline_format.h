#pragma once

#include "capture/sampler/table_format.h"

// The log of large blocks, in memory that unpin makes and shares with the sampler. It outlasts the
// program, so a run that is killed still has its timeline.
namespace unpin::sampler {

/// Its value is the path by which the sampler opens the log.
inline constexpr const char* kLogVariable = "UNPIN_TIMELINE";
inline constexpr const char* kLogName = "unpin-timeline";
inline constexpr uint64_t kLogMagic = 0x314c'544e'4950'4e55;  // "UNPINTL1"

/// No priority is of this kind, so getpriority does nothing with it. LLDB breaks on the call.
inline constexpr uint32_t kPeakBeacon = 0x756E6B;

/// Tensors are aligned, and much else is not, so an aligned block counts from a smaller size.
inline constexpr uint64_t kLeastLogged = 64U << 10U, kLeastLoggedAligned = 4U << 10U;

inline constexpr uint32_t kMostLoggedBlocks = 1U << 22U, kMostLoggedStacks = (1U << 16U) - 1;
inline constexpr uint32_t kMostLoggedFrames = 1U << 21U, kLoggedDepth = 256;

/// PyTorch's type of device in the upper byte, and its index in the lower.
enum class Device : uint16_t { Host = 0, Any = UINT16_MAX };

struct LoggedBlock {
  Hidden address;
  Hidden bytes;
  uint32_t freed_before;  // how many blocks had been logged when it was freed; 0 while it lives
  uint16_t allocated_on;  // these count from 1 in `stacks`; 0 is a thread with no Python frame
  uint16_t freed_on;
  Device device;
  Link next;  // among the live blocks of its bucket
};

inline constexpr uint32_t kMostLoggedEvents = 1U << 22U;
/// Every block of PyTorch's CUDA allocator is a multiple of this.
inline constexpr uint64_t kEventUnit = 512;

/// One call of that allocator, however small.
struct LoggedEvent {
  enum class Kind : uint8_t { Allocate, Free, Fail };

  uint64_t address;
  uint64_t bytes;     // that were asked for; of a Free, those of the block
  uint32_t reserved;  // these two count in kEventUnit, and are as the call left them
  uint32_t awaiting;  // freed, but in use by other streams
  uint32_t stream;
  uint8_t device;
  Kind kind;
  uint8_t is_after_empty_cache;
  uint8_t is_after_retry;
};

struct LoggedFrame {
  Hidden code;
  uint32_t line;
  uint32_t first_line;  // of the code, to tell it from a later one at the same address
};

struct LoggedStack {
  uint32_t first_frame;  // the innermost
  uint32_t depth;
  uint64_t place;  // a hash of its lines; stacks that differ only within lines share it
};

enum class Stops : uint8_t { Never, ForShell, ForDebugger };
enum class StopCause : uint8_t {
  None,
  High,        // a snapshot here would be the best so far
  Recurrence,  // the highest moment so far has come again
  Failure,     // an allocation has failed
};

struct LogHeader {
  // unpin writes these before the program starts.
  uint64_t magic;
  Stops stops_at_highs;
  uint8_t stops_at_failures;  // how many more
  Device device;              // whose highs are stopped at

  uint32_t interpreters;  // that have opened the log; only the first writes to it
  uint32_t pid;
  uint32_t blocks_used;
  uint32_t stacks_used;
  uint32_t frames_used;
  uint32_t events_used;
  bool is_full;
  bool lacks_stacks;

  /// The sampler sets it last, and waits until unpin has cleared it.
  StopCause stop;
  uint32_t stop_block;  // the block that is being allocated
  uint64_t failed_bytes;
};

struct Log {
  LogHeader header;
  std::array<LoggedStack, kMostLoggedStacks> stacks;
  std::array<LoggedFrame, kMostLoggedFrames> frames;
  std::array<LoggedBlock, kMostLoggedBlocks> blocks;
  std::array<LoggedEvent, kMostLoggedEvents> events;
};

}  // namespace unpin::sampler
