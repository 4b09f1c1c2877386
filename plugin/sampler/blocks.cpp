// The malloc family. A call that is not sampled ends in a jump to the next allocator.

#include "blocks.h"

#include <malloc.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "countdown.h"
#include "next.h"
#include "sample.h"
#include "timeline.h"

namespace unpin::sampler {
namespace {

// A thread's first call is never skipped, so `next` is filled in before a skipped one.
constinit thread_local Countdown<kMallocInterval> block_countdown;

template <auto Function, typename... Arguments>
[[gnu::noinline]] void* allocate_slowly(size_t size, Arguments... arguments) {
  if (!find_next()) return nullptr;
  const bool is_picked = block_countdown.picks(size);
  void* block = (next.*Function)(arguments...);
  if (is_picked) add_sample(block, size, Kind::Malloc);
  return block;
}

template <auto Function, typename... Arguments>
void* allocate_or_sample(size_t size, Arguments... arguments) {
  if (block_countdown.skips(size)) [[likely]]
    return (next.*Function)(arguments...);
  return allocate_slowly<Function>(size, arguments...);
}

template <auto Function, typename... Arguments>
[[gnu::noinline]] void* allocate_and_log(size_t size, Arguments... arguments) {
  void* block = allocate_or_sample<Function>(size, arguments...);
  log_allocation(block, size, Device::Host, MayStop::Yes);
  return block;
}

template <auto Function, uint64_t LeastLogged = kLeastLogged, typename... Arguments>
void* allocate(size_t size, Arguments... arguments) {
  if (size >= LeastLogged && is_logging()) [[unlikely]]
    return allocate_and_log<Function>(size, arguments...);
  return allocate_or_sample<Function>(size, arguments...);
}

[[gnu::noinline]] void* reallocate_and_log(void* block, size_t size) {
  if (block == nullptr) return allocate<&Next::realloc>(size, block, size);
  const uint64_t old_size = may_be_logged(block) ? log_free(block, Device::Host) : 0;
  // After the call the owner still points at the old block, so a snapshot has to come before it.
  if (size >= kLeastLogged && size > old_size && wants_highs()) {
    log_allocation(block, size, Device::Host, MayStop::Yes);
    log_free(block, Device::Host);
  }
  void* moved = allocate_or_sample<&Next::realloc>(size, block, size);
  if (size < kLeastLogged) return moved;
  if (moved != nullptr) {
    log_allocation(moved, size, Device::Host, MayStop::No);
    return moved;
  }
  if (old_size != 0) log_allocation(block, old_size, Device::Host, MayStop::No);
  log_allocation(nullptr, size - std::min(size, old_size), Device::Host, MayStop::Yes);
  return nullptr;
}

[[gnu::noinline]] int align_slowly(void** block, size_t alignment, size_t size) {
  if (!find_next()) return ENOMEM;
  const bool is_picked = block_countdown.picks(size);
  const int error = next.posix_memalign(block, alignment, size);
  if (is_picked && error == 0) add_sample(*block, size, Kind::Malloc);
  return error;
}

int align(void** block, size_t alignment, size_t size) {
  if (block_countdown.skips(size)) [[likely]]
    return next.posix_memalign(block, alignment, size);
  return align_slowly(block, alignment, size);
}

[[gnu::noinline]] int align_and_log(void** block, size_t alignment, size_t size) {
  const int error = align(block, alignment, size);
  if (error != EINVAL)
    log_allocation(error == 0 ? *block : nullptr, size, Device::Host, MayStop::Yes);
  return error;
}

[[gnu::noinline]] void free_slowly(void* block) {
  forget(block, Kind::Malloc);
  if (may_be_logged(block)) log_free(block, Device::Host);
  next.free(block);
}

}  // namespace

bool has_thread_allocated() { return block_countdown.has_started(); }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

void* malloc(size_t size) noexcept { return allocate<&Next::malloc>(size, size); }

void free(void* block) noexcept {
  if (may_be_sampled(address_of(block)) || may_be_logged(block)) [[unlikely]] {
    free_slowly(block);
  } else {
    next.free(block);
  }
}

// If the product overflows, the call fails and there is no block to record.
void* calloc(size_t count, size_t size) noexcept {
  return allocate<&Next::calloc>(count * size, count, size);
}

void* realloc(void* block, size_t size) noexcept {
  forget(block, Kind::Malloc);
  if (is_logging()) [[unlikely]]
    return reallocate_and_log(block, size);
  return allocate_or_sample<&Next::realloc>(size, block, size);
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  if (size >= kLeastLoggedAligned && is_logging()) [[unlikely]]
    return align_and_log(block, alignment, size);
  return align(block, alignment, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return allocate<&Next::aligned_alloc, kLeastLoggedAligned>(size, alignment, size);
}

void* memalign(size_t alignment, size_t size) noexcept {
  return allocate<&Next::memalign, kLeastLoggedAligned>(size, alignment, size);
}

void* valloc(size_t size) noexcept { return allocate<&Next::valloc>(size, size); }

void* pvalloc(size_t size) noexcept { return allocate<&Next::pvalloc>(size, size); }

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace unpin::sampler
