#pragma once

#include "timeline.h"

namespace unpin::sampler {

/// What PyTorch's CUDA allocator tells its profiler.
struct AllocatorCall {
  LoggedEvent::Kind kind;
  const void* block;
  uint64_t bytes;
  uint64_t allocated_bytes;
  uint64_t reserved_bytes;
  uint8_t device;
};

/// Logs the call with what a replay needs besides: the size that was asked for, the stream, and
/// whether the cache was emptied. The allocator must hold its lock. `caller` is an address in it.
void trace_allocator(const AllocatorCall& call, const void* caller);

/// What `name` means to the library that has the code at `caller`. Python loads PyTorch privately,
/// so only that library's own dependencies lead to it.
void* find_symbol_from(const void* caller, const char* name);

}  // namespace unpin::sampler
