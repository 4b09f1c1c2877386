// Anonymous mappings. Each is recorded, since its system call costs more than a sample does.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

#include "next.h"
#include "sample.h"

namespace unpin::sampler {
namespace {

/// Returns whether any of it had been recorded.
bool forget_range(const void* start, size_t size) {
  const Visit visit;
  // The kernel refuses these.
  const bool is_valid =
      address_of(start) % ::getpagesize() == 0 && size != 0 && size <= PTRDIFF_MAX;
  if (!visit || !is_valid || !is_table_open()) return false;
  const TableLock lock;
  return remove_mapped_range(address_of(start), size);
}

void* map(const void* caller, void* hint, size_t size, int protection, int flags, int file,
          off_t offset) {
  void* start =
      (find_next() ? next.mmap : kernel_mmap)(hint, size, protection, flags, file, offset);
  // The allocator's own mappings hold blocks, which are sampled one by one.
  if (start == MAP_FAILED || is_in_allocator(address_of(caller))) return start;
  if ((flags & MAP_FIXED) != 0) forget_range(start, size);
  if ((flags & MAP_ANONYMOUS) != 0) add_sample(start, size, Kind::Mapping);
  return start;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

void* mmap(void* hint, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  return map(__builtin_return_address(0), hint, size, protection, flags, file, offset);
}

void* mmap64(void* hint, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  return map(__builtin_return_address(0), hint, size, protection, flags, file, offset);
}

int munmap(void* start, size_t size) noexcept {
  if (!find_next()) return static_cast<int>(::syscall(SYS_munmap, start, size));
  if (!is_in_allocator(address_of(__builtin_return_address(0)))) forget_range(start, size);
  return next.munmap(start, size);
}

void* mremap(void* start, size_t size, size_t new_size, int flags, ...) noexcept {
  constexpr int kKeepsOldRange = 4;  // MREMAP_DONTUNMAP, which older headers lack
  va_list rest;
  va_start(rest, flags);
  void* wanted = (flags & (MREMAP_FIXED | kKeepsOldRange)) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  if (!find_next()) return pointer_to(::syscall(SYS_mremap, start, size, new_size, flags, wanted));
  const bool was_recorded = forget_range(start, size);
  void* moved = next.mremap(start, size, new_size, flags, wanted);
  const bool has_moved = moved != MAP_FAILED;
  if (has_moved && (flags & MREMAP_FIXED) != 0) forget_range(moved, new_size);
  if (was_recorded && has_moved) add_sample(moved, new_size, Kind::Mapping);
  if (was_recorded && (!has_moved || (flags & kKeepsOldRange) != 0))
    add_sample(start, size, Kind::Mapping);
  return moved;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace unpin::sampler
