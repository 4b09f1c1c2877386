#pragma once

#include <algorithm>
#include <vector>

#include "fake_process.h"

// These lay out memory as the real allocators do. Their numbers are written out, and not taken from
// the code under test, so that a mistake there is not repeated here.
namespace unpin::testing {

/// A heap of glibc's malloc.
class FakeMalloc {
 public:
  FakeMalloc(FakeProcess& process, Address first_chunk, Address end)
      : process_(process), next_(first_chunk), end_(end) {
    put_top();
  }

  Address allocate(uint64_t bytes = 56) {
    const uint64_t size = std::max<uint64_t>(32, (bytes + 8 + 15) / 16 * 16);
    const Address block = next_ + 16;
    process_.put(block - 8, sizes_[block] = size | 1U);
    next_ = next_ + size;
    put_top();
    return block;
  }

  /// Enough blocks for the heap to be taken for a real one.
  void add_filler() {
    for (int count = 0; count < 64; ++count) allocate(24);
  }

  /// As free() leaves a block that goes to a bin. The block after it must have been allocated.
  void free_to_bin(Address block) {
    const uint64_t size = sizes_.at(block) - 1;
    process_.put_words(block + size - 16, {size, sizes_.at(block + size) - 1});
  }

  /// As free() leaves a block that goes to the thread's `cache`, a block of 640 bytes.
  void free_to_cache(Address block, Address cache) {
    constexpr uint64_t kKey = 0xC0FFEE0123456789;
    process_.put(cache + 128 + (sizes_.at(block) - 33) / 16 * 8, block);
    process_.put(block + 8, kKey);
  }

 private:
  void put_top() { process_.put(next_ + 8, (raw(end_) - raw(next_)) | 1U); }

  FakeProcess& process_;
  Address next_;
  Address end_;
  std::map<Address, uint64_t> sizes_;  // each with the flag of a previous chunk in use
};

/// A pool of pymalloc, of the size that it has from Python 3.10.
struct FakePool {
  static constexpr uint32_t kSize = 16384;

  FakePool(FakeProcess& process, Address start, uint32_t block_size, uint32_t blocks)
      : process(process), start(start), block_size(block_size) {
    process.put(start, blocks);
    process.put(start + 36, block_size / 16 - 1);
    process.put(start + 40, 48 + blocks * block_size);
    process.put(start + 44, kSize - block_size);
  }

  Address operator[](uint64_t index) const { return start + 48 + index * block_size; }
  /// Makes it the only block on the free list.
  void free_block(uint64_t index) const { process.put(start + 8, (*this)[index]); }

  FakeProcess& process;
  Address start;
  uint32_t block_size;
};

}  // namespace unpin::testing
