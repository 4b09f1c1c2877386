#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace unpin::sampler {

/// The functions that the program would have called without the sampler.
struct Next {
  void* (*malloc)(size_t);
  void (*free)(void*);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  int (*posix_memalign)(void**, size_t, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  void* (*memalign)(size_t, size_t);
  void* (*valloc)(size_t);
  void* (*pvalloc)(size_t);
  void* (*mmap)(void*, size_t, int, int, int, off_t);
  int (*munmap)(void*, size_t);
  void* (*mremap)(void*, size_t, size_t, int, ...);
};

/// Only `free` may be called before `find_next` has succeeded.
[[gnu::visibility("hidden")]] extern Next next;

/// Fills in `next`, once. It fails only for a call that the search itself makes.
bool find_next();

/// Notes where the next allocator's code is. It takes the loader's lock.
void locate_allocator();
bool is_in_allocator(uintptr_t instruction);

void* kernel_mmap(void* hint, size_t size, int protection, int flags, int file, off_t offset);

}  // namespace unpin::sampler
