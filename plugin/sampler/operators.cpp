// libunpin_sampler_new.so. jemalloc, tcmalloc and mimalloc define operator new, and theirs does not
// call malloc. These do, so that the sampler sees them.
//
// They are a library of their own, which is preloaded only beside such an allocator. Anywhere else
// they would displace the operators of an extension that brings its own.

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace {

using std::align_val_t;
using std::nothrow_t;

/// After a failure the allocator's own operator calls the new handler, or throws.
template <typename... Arguments>
void* block_or_next(void* block, const char* name, Arguments... arguments) {
  if (block != nullptr) [[likely]]
    return block;
  const auto next = reinterpret_cast<void* (*)(Arguments...)>(::dlsym(RTLD_NEXT, name));
  if (next == nullptr) std::abort();
  return next(arguments...);
}

void* aligned(size_t size, align_val_t alignment) {
  void* block = nullptr;
  const size_t bytes = std::max(static_cast<size_t>(alignment), sizeof block);
  return ::posix_memalign(&block, bytes, size) == 0 ? block : nullptr;
}

}  // namespace

#pragma GCC visibility push(default)

void* operator new(size_t size) { return block_or_next(std::malloc(size), "_Znwm", size); }
void* operator new[](size_t size) { return block_or_next(std::malloc(size), "_Znam", size); }
void* operator new(size_t size, const nothrow_t& tag) noexcept {
  return block_or_next(std::malloc(size), "_ZnwmRKSt9nothrow_t", size, &tag);
}
void* operator new[](size_t size, const nothrow_t& tag) noexcept {
  return block_or_next(std::malloc(size), "_ZnamRKSt9nothrow_t", size, &tag);
}
void* operator new(size_t size, align_val_t to) {
  return block_or_next(aligned(size, to), "_ZnwmSt11align_val_t", size, to);
}
void* operator new[](size_t size, align_val_t to) {
  return block_or_next(aligned(size, to), "_ZnamSt11align_val_t", size, to);
}
void* operator new(size_t size, align_val_t to, const nothrow_t& tag) noexcept {
  return block_or_next(aligned(size, to), "_ZnwmSt11align_val_tRKSt9nothrow_t", size, to, &tag);
}
void* operator new[](size_t size, align_val_t to, const nothrow_t& tag) noexcept {
  return block_or_next(aligned(size, to), "_ZnamSt11align_val_tRKSt9nothrow_t", size, to, &tag);
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete[](void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
void operator delete[](void* block, size_t) noexcept { std::free(block); }
void operator delete(void* block, const nothrow_t&) noexcept { std::free(block); }
void operator delete[](void* block, const nothrow_t&) noexcept { std::free(block); }
void operator delete(void* block, align_val_t) noexcept { std::free(block); }
void operator delete[](void* block, align_val_t) noexcept { std::free(block); }
void operator delete(void* block, size_t, align_val_t) noexcept { std::free(block); }
void operator delete[](void* block, size_t, align_val_t) noexcept { std::free(block); }
void operator delete(void* block, align_val_t, const nothrow_t&) noexcept { std::free(block); }
void operator delete[](void* block, align_val_t, const nothrow_t&) noexcept { std::free(block); }

/// BoringSSL frees what malloc gave it through this, if the allocator has it.
extern "C" void sdallocx(void* block, size_t, int) noexcept { std::free(block); }

#pragma GCC visibility pop
