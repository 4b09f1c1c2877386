#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "capture/python/layout.h"
#include "capture/target/memory.h"
#include "capture/target/page_bits.h"

namespace unpin::ledger {

/// A block that an allocator has handed out.
struct Block {
  Address start;
  uint64_t size;
};

/// A pool of CPython's allocator for small objects: blocks of one size, free ones among them.
struct Pool {
  Address first;
  uint32_t block_size;
  uint32_t blocks;                  // that have ever been used
  std::vector<bool> free_blocks{};  // under mimalloc; obmalloc's are on a list in the pool

  bool is_known_free(uint64_t index) const { return !free_blocks.empty() && free_blocks[index]; }
  Block operator[](uint64_t index) const { return {first + index * block_size, block_size}; }
};

struct Library {
  std::string path;
  AddressRange range;
  std::vector<AddressRange> data;  // the pages of its variables that have been written
};

/// What the target's writable memory is made of.
class HeapMap {
 public:
  /// Nothing in `ignored` is read, except for what an allocator keeps around it.
  HeapMap(Memory& memory, const python::Layout& layout, std::vector<AddressRange> ignored,
          Progress& progress);

  /// The blocks of glibc's malloc that are in use, ascending.
  const std::vector<Block>& chunks() const { return chunks_; }
  const std::vector<Pool>& pools() const { return pools_; }
  const std::vector<Library>& libraries() const { return libraries_; }
  /// Stacks, thread-local storage, and the heaps of other allocators.
  const std::vector<AddressRange>& other() const { return other_; }
  /// False if some memory was too large to go through.
  bool is_complete() const { return is_complete_; }

  /// The index of the chunk that `address` points into; kNone if there is none.
  uint32_t chunk_at(Address address) const {
    const uint32_t index = chunk_before(address);
    if (index == kNone) return kNone;
    // The last word is also the next chunk's header, which is what malloc's own lists point at.
    const uint64_t offset = raw(address) - raw(chunks_[index].start);
    return offset < std::min(chunks_[index].size - platform::kWord, kLongestIndexed) ? index
                                                                                     : kNone;
  }
  /// The only chunk that it could point into.
  uint32_t chunk_before(Address address) const {
    const Page* page = pages_.find(address);
    if (page == nullptr || page->is_pool) return kNone;
    return page->index + page->starts.rank(address) + uint32_t{page->starts.has(address)} - 1;
  }
  void prefetch(Address address) const { __builtin_prefetch(pages_.find(address)); }
  /// The block in use that `address` points into, if it is in a pool.
  std::optional<Block> pooled_at(Address address) const;
  /// A quick test, which misses the far parts of large blocks.
  bool is_allocators(Address address) const { return pages_.find(address) != nullptr; }
  const Library* library_at(Address address) const;

 private:
  // Pointers further into a block than this are not followed; its owner has one to its start.
  static constexpr uint64_t kLongestIndexed = uint64_t{1} << 20U;

  struct Page {
    uint32_t index;  // of the pool, or of the first chunk that starts in the page or after it
    bool is_pool;
    PageBits starts{};  // of chunks
  };

  void find_libraries();
  void classify(AddressRange span);
  Address classify_at(Address page, AddressRange span);
  Address add_heap(Address first_chunk, Address end, size_t fewest_chunks);
  Address add_arena_heap(Address page, Address end);
  Address add_mapped_chunk(Address page, Address end);
  Address add_pool(Address page);
  Address add_mimalloc_segment(Address page);
  void add_chunk(Block block);
  void add_other(Address page);
  bool is_cached_free(Block block);

  Memory& memory_;
  uint64_t pool_size_;
  Progress& progress_;
  std::vector<AddressRange> ignored_;
  std::vector<Block> chunks_;
  std::vector<Pool> pools_;
  std::vector<Library> libraries_;
  std::vector<AddressRange> other_;
  std::deque<Page> page_records_;
  PageTable<Page> pages_;
  uint64_t cache_key_ = 0;
  uint64_t other_bytes_ = 0;
  bool is_complete_ = true;
};

}  // namespace unpin::ledger
