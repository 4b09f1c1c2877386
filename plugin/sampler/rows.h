#pragma once

#include "table.h"

// The table's rows, and the index that finds one by its address. All but `may_be_sampled` need the
// TableLock.
namespace unpin::sampler {

inline constexpr unsigned kBucketBits = 15;

inline uint64_t bucket_of(uintptr_t start) { return start * kHashMultiplier >> (64 - kBucketBits); }

/// Tells `free`, without a lock, that an address has no row.
class Filter {
 public:
  bool may_have(uintptr_t start) const {
    const uint64_t bucket = bucket_of(start);
    return (is_empty_[bucket / 64].load(std::memory_order_relaxed) >> bucket % 64 & 1U) == 0 &&
           (bits(bucket) & bit_of(start)) != 0;
  }

  /// A bucket has a bit for each sixteenth of its addresses.
  static uint16_t bit_of(uintptr_t start) {
    return 1U << (start * kHashMultiplier >> (60 - kBucketBits)) % 16;
  }
  uint16_t bits(uint64_t bucket) const { return ~missing_[bucket].load(std::memory_order_relaxed); }
  void set_bits(uint64_t bucket, uint16_t bits);
  /// Until this is called, any address may have a row.
  void clear();

 private:
  // Both are inverted, so that no word looks like an address. The first answers nearly every call,
  // and is small enough to stay in the cache.
  std::array<std::atomic<uint64_t>, (1U << kBucketBits) / 64> is_empty_{};
  std::array<std::atomic<uint16_t>, 1U << kBucketBits> missing_{};
};

[[gnu::visibility("hidden")]] extern Filter row_filter;

/// False for nearly every address that has no row, and never for one that has.
inline bool may_be_sampled(uintptr_t start) { return row_filter.may_have(start); }

/// While it lives, a thread that frees `block` waits for the TableLock.
class DelayedFree {
 public:
  explicit DelayedFree(uintptr_t block);
  DelayedFree(const DelayedFree&) = delete;
  DelayedFree& operator=(const DelayedFree&) = delete;
  ~DelayedFree() { row_filter.set_bits(bucket_, before_); }

 private:
  uint64_t bucket_;
  uint16_t before_;
};

inline Row& row_at(Index index) { return table.rows[index - 1]; }
PythonStack& python_stack_at(Index index);

/// A row to fill in and then `enter_row`; 0 if the table is full.
Index take_row();
void enter_row(Index index, uintptr_t start);

/// 0 if there is none.
Index find_row(uintptr_t start, Kind kind);
void remove_row(Index index);

/// Takes these addresses out of the rows of mappings. Returns whether any had some of them.
bool remove_mapped_range(uintptr_t start, uint64_t size);

}  // namespace unpin::sampler
