#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "capture/sampler/table_format.h"

namespace unpin::sampler {

/// The exported table, under a name that binds within this library.
[[gnu::visibility("hidden")]] extern Table table;

/// Makes the table known to readers. Nothing is recorded before.
void open_table();
inline bool is_table_open() { return table.header.magic != 0; }

/// Orders a store after all earlier ones, for a reader outside, a forked child or another thread.
template <typename T>
void publish(T& place, T value) {
  std::atomic_ref(place).store(value, std::memory_order_release);
}

template <typename T>
T published(T& place) {
  return std::atomic_ref(place).load(std::memory_order_acquire);
}

/// Held for every change to the table. Its holder calls no allocator and takes no other lock.
///
/// It is not held across a fork, whose other handlers may wait for threads that want it. A child
/// finds it unlocked instead, so each change must leave the table usable after any of its stores.
class TableLock {
 public:
  TableLock();
  TableLock(const TableLock&) = delete;
  TableLock& operator=(const TableLock&) = delete;
  ~TableLock();
};

/// Marks the thread as being in the sampler, and keeps its errno. If it is there already, as under
/// a signal handler, this is false and the table must be left alone.
class Visit {
 public:
  Visit();
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  explicit operator bool() const { return is_outermost_; }

 private:
  bool is_outermost_;
  int errno_;
};

/// The largest that a kernel for this processor can have.
#ifdef __aarch64__
inline constexpr uint64_t kLargestPage = 65536;
#else
inline constexpr uint64_t kLargestPage = 4096;
#endif
inline constexpr uint64_t kHashMultiplier = 0x9e37'79b9'7f4a'7c15;

inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline void* pointer_to(uintptr_t address) { return std::bit_cast<void*>(address); }

template <typename T>
T load(uintptr_t address) {
  T value;
  __builtin_memcpy(&value, pointer_to(address), sizeof value);
  return value;
}

}  // namespace unpin::sampler
