#include "next.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <span>

#include "table.h"

namespace unpin::sampler {
namespace {

constinit bool has_found_next = false;
constinit thread_local volatile bool is_finding_next = false;
constinit uintptr_t allocator_start = 0, allocator_size = 0;

template <typename Function>
void find(Function& function, const char* name) {
  function = reinterpret_cast<Function>(::dlsym(RTLD_NEXT, name));
}

void first_free(void* block) {
  if (block != nullptr && find_next()) next.free(block);
}

int note_if_allocator(dl_phdr_info* library, size_t /*size*/, void* /*data*/) {
  for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
    if (segment.p_type != PT_LOAD ||
        reinterpret_cast<uintptr_t>(next.malloc) - start >= segment.p_memsz)
      continue;
    allocator_start = start;
    allocator_size = segment.p_memsz;
    return 1;
  }
  return 0;
}

}  // namespace

constinit Next next{.free = first_free};

// Before glibc 2.34, dlsym asks calloc for a buffer, and does without one if that fails.
bool find_next() {
  if (published(has_found_next)) return true;
  if (is_finding_next) return false;
  is_finding_next = true;
  find(next.malloc, "malloc");
  find(next.free, "free");
  find(next.calloc, "calloc");
  find(next.realloc, "realloc");
  find(next.posix_memalign, "posix_memalign");
  find(next.aligned_alloc, "aligned_alloc");
  find(next.memalign, "memalign");
  find(next.valloc, "valloc");
  find(next.pvalloc, "pvalloc");
  find(next.mmap, "mmap");
  find(next.munmap, "munmap");
  find(next.mremap, "mremap");
  is_finding_next = false;
  publish(has_found_next, true);
  return true;
}

void locate_allocator() { ::dl_iterate_phdr(note_if_allocator, nullptr); }

bool is_in_allocator(uintptr_t instruction) {
  return instruction - allocator_start < allocator_size;
}

void* kernel_mmap(void* hint, size_t size, int protection, int flags, int file, off_t offset) {
  return pointer_to(::syscall(SYS_mmap, hint, size, protection, flags, file, offset));
}

}  // namespace unpin::sampler
