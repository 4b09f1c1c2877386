// A library that allocates, for tests of native leaks. It is called through ctypes.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void* volatile newest;
static void** cache;

static void* filled(size_t size) { return memset(malloc(size), 0x3f, size); }

void lose_blocks(size_t size, int count) {
  for (int index = 0; index < count; ++index) newest = filled(size);
  newest = NULL;
}

void lose_mapping(size_t size) {
  newest = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(newest, 0x3f, size);
  newest = NULL;
}

void use_and_free(size_t size) {
  newest = filled(size);
  free(newest);
}

void keep_in_cache(size_t size) {
  void** entry = (void**)filled(size);
  *entry = (void*)cache;
  cache = entry;
}

// The caller knows the block only by its middle, as a hash table of Rust's does.
void* middle_of_block(size_t size) { return (char*)filled(size) + size / 2 + 16; }

// Large structs with a buffer each, as a compressor has. Each has the middle of the one before, as
// memory that was never cleared may. Returns the middle of the last.
void* linked_by_middles(size_t buffer_size, int count) {
  enum { kWords = 20000 };
  void* middle = NULL;
  for (int index = 0; index < count; ++index) {
    void** state = (void**)filled(kWords * sizeof(void*));
    state[2] = filled(buffer_size);
    state[3] = middle;
    middle = (void*)&state[kWords / 2];
  }
  return middle;
}
