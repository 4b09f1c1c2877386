#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace unpin {

/// The options of PYTORCH_CUDA_ALLOC_CONF that decide where blocks go.
struct PoolSettings {
  static constexpr uint64_t kNoLimit = UINT64_MAX;

  bool expandable_segments = false;
  uint64_t max_split_bytes = kNoLimit;

  bool operator==(const PoolSettings&) const = default;
};

/// The policy of PyTorch's caching allocator on one device, as in CUDACachingAllocator.cpp.
class PoolModel {
 public:
  struct Place {
    uint32_t segment = 0;
    uint64_t offset = 0;
  };

  /// The driver refuses to let the pool grow past `limit`.
  PoolModel(PoolSettings settings, uint64_t limit) : settings_(settings), limit_(limit) {}

  /// Nothing if the device is out of memory. Of free blocks of one size, that in the segment of the
  /// lowest rank is taken; `rank` is for a new segment.
  std::optional<Place> allocate(uint64_t bytes, uint32_t stream, uint64_t rank);
  void free(Place place);
  void empty_cache();

  uint64_t reserved_bytes() const { return reserved_; }
  uint64_t peak_bytes() const { return peak_; }
  /// How often the device was full, so that the cache had to be emptied.
  uint64_t retries() const { return retries_; }

  /// What the allocator asks of the driver for a block, without expandable segments.
  static uint64_t segment_bytes_for(uint64_t bytes);

 private:
  enum class State : uint8_t { Used, Free, Unmapped };
  struct Piece {
    uint64_t bytes;
    State state;
  };
  using Pieces =
      std::map<uint64_t, Piece>;  // by offset; no two neighbours are both free or unmapped
  /// Each stream has a pool of small blocks and one of large blocks.
  using Pool = std::pair<uint32_t, bool>;
  struct Segment {
    Pool pool;
    uint64_t rank;
    Pieces pieces;
    std::set<uint64_t> unmapped;  // the offsets of such pieces
  };
  struct FreeBlock {
    Pool pool;
    uint64_t bytes = 0;
    uint64_t rank = 0;
    uint32_t segment = 0;
    uint64_t offset = 0;
    auto operator<=>(const FreeBlock&) const = default;
  };

  void index(uint32_t segment, Pieces::iterator piece, bool is_present);
  Place change(Place place, uint64_t bytes, State state);
  uint64_t room_to_grow(const FreeBlock& block) const;
  std::optional<Place> find_free(Pool pool, uint64_t bytes) const;
  std::optional<Place> grow(Pool pool, uint64_t bytes, uint64_t rank);
  std::optional<Place> expand(Pool pool, uint64_t bytes);
  bool reserve(uint64_t bytes);
  bool release_oversize(Pool pool, uint64_t bytes);
  void release(const FreeBlock& block);

  PoolSettings settings_;
  uint64_t limit_;
  std::vector<Segment> segments_;
  std::map<Pool, uint32_t> expandable_;
  std::set<FreeBlock> free_;
  uint64_t reserved_ = 0;
  uint64_t peak_ = 0;
  uint64_t retries_ = 0;
};

}  // namespace unpin
