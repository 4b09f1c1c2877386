#pragma once

#include "capture/sampler/timeline_format.h"
#include "table.h"

// Writes the log of large blocks, if unpin has asked for one.
namespace unpin::sampler {

inline constexpr unsigned kLiveBucketBits = 16;

struct alignas(8) LiveBucket {
  uint32_t reserved;
  Link first;
};

/// The index of the live blocks; null while nothing is logged.
[[gnu::visibility("hidden")]] extern std::atomic<LiveBucket*> live_buckets;

inline uint64_t live_bucket_of(uintptr_t start) {
  return start * kHashMultiplier >> (64 - kLiveBucketBits);
}

inline bool is_logging() { return live_buckets.load(std::memory_order_relaxed) != nullptr; }

/// False for most addresses that are not in the log, and never for one that is.
inline bool may_be_logged(const void* block) {
  LiveBucket* buckets = live_buckets.load(std::memory_order_acquire);
  return buckets != nullptr &&
         published(buckets[live_bucket_of(address_of(block))].first).index() != 0;
}

/// It needs `find_python`.
void open_log();

enum class MayStop : bool { No, Yes };

/// A null block is an allocation that has failed. It may wait here while unpin takes a snapshot.
void log_allocation(const void* block, uint64_t bytes, Device device, MayStop may_stop);

void log_event(const LoggedEvent& event);

/// Whether unpin takes snapshots at high levels.
bool wants_highs();

/// Call it before the block is given back. Returns its size, or 0 if it was not in the log.
uint64_t log_free(const void* block, Device device);

}  // namespace unpin::sampler
