#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/result.h"

// What capture learned of device memory beyond the heap's buffers. Segments, blocks and events are
// stored in .unpin files as they are here (docs/file-format.md).
namespace unpin {

enum class BlockFlag : uint32_t {
  Allocated = 1,
  AwaitsStreams = 2,  // freed, but other streams may still be using it
  BlasWorkspace = 4,
  AwaitsIpc = 8,  // freed here, but not yet by a process that it was sent to
};

/// A piece of a segment of PyTorch's caching allocator.
struct PoolBlock {
  Address address{};
  uint64_t bytes = 0;
  uint32_t segment = 0;
  Flags<BlockFlag> flags;

  bool is_free() const {
    return !flags.has(BlockFlag::Allocated) && !flags.has(BlockFlag::AwaitsStreams);
  }
};

enum class SegmentFlag : uint32_t {
  Private = 1,   // to a CUDA graph or a MemPool
  Kept = 2,      // its graph or MemPool is alive, so empty_cache() leaves it
  Unmapped = 4,  // its MemPool's own allocator has given the memory back, unknown to PyTorch
};

/// One allocation from the driver, or one mapped stretch of an expandable segment.
struct PoolSegment {
  Address address{};
  uint64_t bytes = 0;
  uint64_t stream = 0;
  uint64_t page_bytes = 0;  // the unit in which it grows and shrinks; 0 unless it is expandable
  uint64_t pool = 0;        // the two numbers of a private pool's id, the first in the high half
  uint32_t device = 0;
  Flags<SegmentFlag> flags;
};

enum class EventKind : uint8_t { Allocate, Free, Fail, Last = Fail };

enum class EventFlag : uint16_t {
  AfterEmptyCache = 1,
  AfterRetry = 2,  // the device was full, so the allocator emptied its cache and tried again
};

/// Sums of events up to this size cannot overflow.
inline constexpr uint64_t kLargestEvent = uint64_t{1} << 40U;

/// One call of PyTorch's allocator, with the state in which it left the pool.
struct AllocatorEvent {
  Address address{};
  uint64_t bytes = 0;  // that were asked for; of a Free, those of the block
  uint64_t reserved_bytes = 0;
  uint64_t awaiting_bytes = 0;  // in blocks that are freed, but wait for other streams
  uint32_t stream = 0;
  uint8_t device = 0;
  EventKind kind = EventKind::Allocate;
  Flags<EventFlag> flags;
};

/// One best-fit-with-coalescing allocator of JAX or TensorFlow.
struct BfcPool {
  std::string device;
  std::string framework;
  std::string name;
  uint64_t reserved_bytes = 0;
  uint64_t used_bytes = 0;
  uint64_t largest_free_bytes = 0;

  uint64_t free_bytes() const { return reserved_bytes - used_bytes; }
};

/// Device memory that is shared through CUDA IPC. The ledger knows its handle, and PyTorch the
/// process that it came from; the other is 0.
struct IpcMemory {
  std::string device;
  bool is_lent = false;  // by this process; else it is borrowed
  uint32_t handle_hash = 0;
  uint64_t lender = 0;
  uint64_t bytes = 0;  // 0 for a borrowed handle, which does not state its size
};

/// The live allocations of one kind that one library made on one device.
struct DriverBytes {
  std::string device;  // "cpu" for host memory
  std::string kind;    // as docs/gpu.md lists them
  std::string library;
  bool in_pool = false;  // they are segments of PyTorch's allocator
  uint64_t bytes = 0;
  uint64_t allocations = 0;
};

/// A device as NVML sees it.
struct Board {
  std::string device;
  std::string name;
  std::string uuid;
  uint64_t total_bytes = 0;
  uint64_t used_bytes = 0;  // by every process
  std::optional<uint64_t> process_bytes;
  uint64_t reserved_bytes = 0;  // by the driver and the firmware; not in `used_bytes`
  bool has_changed = false;     // `process_bytes` was another just after the capture

  uint64_t free_bytes() const {
    const uint64_t usable = total_bytes - std::min(total_bytes, reserved_bytes);
    return usable - std::min(usable, used_bytes);
  }
};

/// A device that NVML could not read.
struct BoardGap {
  std::string device;
  Error why;
};

/// The error that a snapshot was taken at.
struct OutOfMemory {
  std::string type;
  std::string message;
};

/// Each gap says why a source, or a part of it, is missing and how to get it.
struct GpuState {
  std::optional<Error> nvml_gap;
  std::vector<Board> boards;

  std::optional<Error> ledger_gap;
  std::vector<DriverBytes> driver;

  std::optional<Error> pool_gap;
  std::vector<PoolSegment> segments;  // by address
  std::vector<PoolBlock> blocks;  // by segment, then by address; together they fill each segment

  std::optional<OutOfMemory> out_of_memory;

  std::vector<BoardGap> board_gaps;
  std::vector<PoolBlock> pinned_blocks;  // of PyTorch's cache of pinned host memory, by address
  std::vector<BfcPool> bfc_pools;
  std::vector<IpcMemory> ipc;

  std::string allocator_settings;     // PYTORCH_CUDA_ALLOC_CONF
  std::vector<AllocatorEvent> trace;  // from the program's start; empty without a timeline
  bool is_trace_cut_short = false;

  /// The index of the block that has this address on a device.
  std::optional<size_t> block_at(std::string_view device, Address address) const;

  /// What PyTorch can still get on a device: the free memory and its own cache. Nothing unless both
  /// are known.
  std::optional<uint64_t> room_on(std::string_view device) const;

  /// Whether the blocks tile the segments and all sizes are sane, as analysis takes for granted.
  bool is_sound() const;
};

std::string cuda_device(uint64_t ordinal);

}  // namespace unpin
