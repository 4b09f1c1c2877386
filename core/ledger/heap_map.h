#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "python/layout.h"
#include "target/memory.h"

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
  uint32_t chunk_at(Address address) const;
  /// The block in use that `address` points into, if it is in a pool.
  std::optional<Block> pooled_at(Address address) const;
  const Library* library_at(Address address) const;

 private:
  struct Page {
    uint32_t index;  // of the pool, or of the first chunk that ends after the page's start
    bool is_pool;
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
  PageTable<const Page> pages_;
  uint64_t cache_key_ = 0;
  uint64_t other_bytes_ = 0;
  bool is_complete_ = true;
};

}  // namespace unpin::ledger
