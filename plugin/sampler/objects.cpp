// Hooks on Python's object allocator. Once set they stay, since a sample's free must be seen.

#include "countdown.h"
#include "sample.h"

namespace unpin::sampler {

/// PyMemAllocatorEx.
struct ObjectAllocator {
  void* context;
  void* (*malloc)(void*, size_t);
  void* (*calloc)(void*, size_t, size_t);
  void* (*realloc)(void*, void*, size_t);
  void (*free)(void*, void*);
};

#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void PyMem_GetAllocator(int domain, ObjectAllocator* allocator);
[[gnu::weak]] void PyMem_SetAllocator(int domain, ObjectAllocator* allocator);
[[gnu::weak]] int PyTraceMalloc_Untrack(unsigned domain, uintptr_t block);
}
#pragma GCC visibility pop

namespace {

constinit ObjectAllocator python_allocator{};
constinit std::atomic<bool> is_sampling_objects = false;
constinit thread_local Countdown<kObjectInterval> object_countdown;

template <auto Function, typename... Arguments>
[[gnu::noinline]] void* make_object_slowly(size_t size, Arguments... arguments) {
  const bool is_picked = object_countdown.picks(size);
  void* block = (python_allocator.*Function)(arguments...);
  if (is_picked) add_sample(block, size, Kind::PythonObject);
  return block;
}

template <auto Function, typename... Arguments>
void* make_object(size_t size, Arguments... arguments) {
  if (!is_sampling_objects.load(std::memory_order_relaxed) || object_countdown.skips(size))
    return (python_allocator.*Function)(arguments...);
  return make_object_slowly<Function>(size, arguments...);
}

void* object_malloc(void* context, size_t size) {
  return make_object<&ObjectAllocator::malloc>(size, context, size);
}

void* object_calloc(void* context, size_t count, size_t size) {
  return make_object<&ObjectAllocator::calloc>(count * size, context, count, size);
}

void* object_realloc(void* context, void* block, size_t size) {
  forget(block, Kind::PythonObject);
  return make_object<&ObjectAllocator::realloc>(size, context, block, size);
}

void object_free(void* context, void* block) {
  forget(block, Kind::PythonObject);
  python_allocator.free(context, block);
}

/// When tracemalloc stops, it restores the allocator that it found, which drops any later hook.
bool is_tracemalloc_tracing() {
  constexpr int kNotTracing = -2;
  return PyTraceMalloc_Untrack(0, 0) != kNotTracing;
}

bool hook_objects() {
  constexpr int kObjectDomain = 2;
  if (python_allocator.free != nullptr) return true;
  if (PyMem_SetAllocator == nullptr || is_tracemalloc_tracing()) return false;
  PyMem_GetAllocator(kObjectDomain, &python_allocator);
  // The context stays the same, so another thread may see any mix of old and new functions.
  ObjectAllocator hooks{python_allocator.context, object_malloc, object_calloc, object_realloc,
                        object_free};
  PyMem_SetAllocator(kObjectDomain, &hooks);
  return true;
}

}  // namespace

/// Starts or stops sampling Python's objects. One thread at a time may call it, with or without
/// the GIL. It does nothing if tracemalloc is tracing at the first call.
extern "C" [[gnu::visibility("default")]] void unpin_sample_objects(int on) {
  is_sampling_objects = on != 0 && hook_objects();
}

}  // namespace unpin::sampler
