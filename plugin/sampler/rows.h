#pragma once

#include "table.h"

// The table's rows, and the index that finds one by its address. All but `may_be_sampled` need the
// TableLock.
namespace unpin::sampler {

inline constexpr unsigned kBucketBits = 15;

/// For each bucket, a bit for each sixteenth of its addresses that has a row. It is small enough
/// to stay in the processor's cache.
[[gnu::visibility("hidden")]] extern std::array<uint16_t, 1U << kBucketBits> row_filter;

inline uint64_t bucket_of(uintptr_t start) { return start * kHashMultiplier >> (64 - kBucketBits); }
inline unsigned filter_bit_of(uintptr_t start) {
  return (start * kHashMultiplier >> (60 - kBucketBits)) % 16;
}

/// False for nearly every address that has no row, and never for one that has.
inline bool may_be_sampled(uintptr_t start) {
  const unsigned bits = std::atomic_ref(row_filter[bucket_of(start)]).load(std::memory_order_relaxed);
  return (bits >> filter_bit_of(start) & 1U) != 0;
}

/// While it lives, a thread that frees `block` waits for the TableLock.
class DelayedFree {
 public:
  explicit DelayedFree(uintptr_t block);
  DelayedFree(const DelayedFree&) = delete;
  DelayedFree& operator=(const DelayedFree&) = delete;
  ~DelayedFree() { bits_.store(before_, std::memory_order_release); }

 private:
  std::atomic_ref<uint16_t> bits_;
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
