#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "capture/malloc/block.h"
#include "capture/malloc/glibc.h"
#include "capture/malloc/heap.h"
#include "capture/malloc/other_allocators.h"
#include "capture/target/granule_bits.h"
#include "capture/target/granule_table.h"
#include "capture/target/libraries.h"

namespace unpin::malloc {

/// Divides the target's writable memory among its allocators, and finds the block that an address
/// points into. What each allocator's memory looks like is in that allocator's own file.
class HeapMap {
 public:
  /// `pool_size` is that of pymalloc in the target's Python. Nothing in `ignored` is read, except
  /// for what an allocator keeps around it.
  HeapMap(Memory& memory, uint64_t pool_size, std::vector<AddressRange> ignored,
          Progress& progress);

  /// The blocks of the general allocators that are in use, ascending.
  const std::vector<Block>& chunks() const { return chunks_; }
  /// The address space of those allocators, ascending.
  const std::vector<Heap>& heaps() const { return heaps_; }
  /// How each heap of glibc ends, and its free chunks.
  const std::vector<glibc::HeapReader::Extent>& glibc_heaps() const { return glibc_heaps_; }
  const std::vector<AddressRange>& binned_chunks() const { return glibc_.binned(); }
  const std::vector<Pool>& pools() const { return pools_; }
  /// The address space of Python's own allocator, with its empty pools, ascending.
  const std::vector<AddressRange>& python_arenas() const { return python_arenas_; }
  /// Their `data` lacks the variables of an allocator that point at its blocks.
  const std::vector<LoadedLibrary>& libraries() const { return libraries_; }
  /// Stacks, thread-local storage, and the heaps of allocators that were not read.
  const std::vector<AddressRange>& other() const { return other_; }
  bool has_unknown_glibc() const { return glibc_.has_unknown_layout(); }
  /// The allocators in use whose blocks are not known, such as "jemalloc in libfoo.so".
  const std::vector<std::string>& unread_allocators() const { return unread_allocators_; }
  /// False if some memory was too large to go through.
  bool is_complete() const { return is_complete_; }

  /// The index of the chunk that `address` points into; kNone if there is none.
  uint32_t chunk_at(Address address) const {
    const Granule* granule = granules_.find(address);
    const uint32_t index = chunk_before(granule, address);
    if (index == kNone) return kNone;
    const uint64_t offset = raw(address) - raw(chunks_[index].start);
    return offset < std::min(chunks_[index].size - granule->shared_tail, kLongestIndexed) ? index
                                                                                          : kNone;
  }
  /// The only chunk that `address` could point into, found without reading the list of chunks.
  uint32_t chunk_before(Address address) const {
    return chunk_before(granules_.find(address), address);
  }
  /// Whether the word at `pointer`, which has the address of `chunk`, may rather be the end of a
  /// std::vector in the chunk before. The two are equal where blocks have no headers.
  bool may_end_a_vector(Address pointer, uint32_t chunk) const {
    return has_adjacent_chunks_ && chunk != kNone && chunk != 0 &&
           ends_a_vector(pointer, chunks_[chunk - 1]);
  }
  void prefetch(Address address) const { __builtin_prefetch(granules_.find(address)); }
  /// The block in use that `address` points into, if it is in a pool.
  std::optional<Block> pooled_at(Address address) const;
  /// Whether `address` is among an allocator's blocks. It is quick, but misses the far parts of
  /// large blocks.
  bool is_allocators(Address address) const { return granules_.find(address) != nullptr; }
  const LoadedLibrary* library_at(Address address) const;

 private:
  // Pointers further into a block than this are not followed; its owner has one to its start.
  static constexpr uint64_t kLongestIndexed = uint64_t{1} << 20U;

  struct Granule {
    uint32_t index;  // of the pool, or of the first chunk that starts in the granule or after it
    bool is_pool;
    // Under glibc a block's last word is also the next one's header, at which malloc's lists point.
    uint8_t shared_tail = 0;
    bool has_odd_starts = false;
    GranuleBits starts{};  // of chunks
  };

  uint32_t chunk_before(const Granule* granule, Address address) const {
    if (granule == nullptr || granule->is_pool) return kNone;
    const GranuleBits& starts = granule->starts;
    const uint32_t index =
        granule->index + starts.rank(address) + uint32_t{starts.has(address)} - 1;
    return granule->has_odd_starts ? index + odd_starts_up_to(address) : index;
  }
  uint32_t odd_starts_up_to(Address address) const;
  bool ends_a_vector(Address pointer, Block elements) const;

  /// Goes through `spans` and the heaps of `others` in address order.
  void classify_around(std::span<const AddressRange> spans, const OtherAllocators& others);
  void classify(AddressRange span);
  /// Each of these returns the end of what it found at `start`, or `start` if it found nothing.
  Address classify_at(Address start, AddressRange span);
  Address add_pymalloc_pool(Address start);
  Address add_mimalloc_segment(Address start);
  Address add_glibc_chunks(Address start, Address limit);

  /// Returns the end of `range`.
  Address add_other(AddressRange range);
  Address add_python_arena(AddressRange range);
  void add_pool(Pool pool, AddressRange range);
  void index_chunk(uint32_t index, uint8_t shared_tail);

  Memory& memory_;
  uint64_t pool_size_;
  Progress& progress_;
  glibc::HeapReader glibc_;
  std::vector<AddressRange> ignored_;
  std::vector<Block> chunks_;
  std::vector<Heap> heaps_;
  std::vector<glibc::HeapReader::Extent> glibc_heaps_;
  std::vector<Pool> pools_;
  std::vector<AddressRange> python_arenas_;
  std::vector<LoadedLibrary> libraries_;
  std::vector<AddressRange> other_;
  std::deque<Granule> granule_records_;
  GranuleTable<Granule> granules_;
  // Blocks that start halfway through a grain, as every second one of 8 bytes does.
  std::deque<GranuleBits> odd_start_records_;
  GranuleTable<GranuleBits> odd_starts_;
  std::vector<std::string> unread_allocators_;
  uint64_t other_bytes_ = 0;
  bool is_complete_ = true;
  bool has_adjacent_chunks_ = false;
};

}  // namespace unpin::malloc
