#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/result.h"

// What capture learned of device memory beyond the heap's buffers. The two kinds of record are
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
  Private = 1,  // to a CUDA graph or a MemPool
  Kept = 2,     // its graph or MemPool is alive, so empty_cache() leaves it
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

  uint64_t free_bytes() const { return used_bytes < total_bytes ? total_bytes - used_bytes : 0; }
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

  /// What PyTorch can still get on a device: the free memory and its own cache. Nothing unless both
  /// are known.
  std::optional<uint64_t> room_on(std::string_view device) const;

  /// Whether the blocks tile the segments, as analysis takes for granted.
  bool is_sound() const;
};

std::string cuda_device(uint64_t ordinal);

}  // namespace unpin
