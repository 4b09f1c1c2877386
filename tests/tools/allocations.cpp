// Allocates in the ways that the sampler must see or survive. The tests call it through ctypes.

#include <alloca.h>
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <new>
#include <thread>
#include <utility>
#include <vector>

namespace {

constexpr size_t kLarge = 1U << 20U;

void* map(size_t size) {
  return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void use_and_free() {
  std::free(std::malloc(kLarge));
  munmap(map(kLarge), kLarge);
}

/// Threads that stay in the sampler, or in the loader, for as long as this lives.
class Churn {
 public:
  Churn() {
    for (int count = 0; count < 2; ++count) repeat(use_and_free);
    repeat([] {
      dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return use_and_free(), 1; }, nullptr);
    });
  }
  ~Churn() {
    is_done_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

  pthread_t first() { return threads_[0].native_handle(); }

 private:
  void repeat(void (*work)()) {
    threads_.emplace_back([this, work] {
      while (!is_done_) work();
    });
  }

  std::atomic<bool> is_done_ = false;
  std::vector<std::thread> threads_;
};

std::atomic<int> handled_signals;
void* block_of_fiber;

}  // namespace

#pragma GCC visibility push(default)

namespace shelf {
void* stock(size_t size) { return ::operator new(size); }
}  // namespace shelf

extern "C" {

void* take(size_t size) { return std::malloc(size); }
void give_back(void* block) { std::free(block); }
void* take_with_new(size_t size) { return shelf::stock(size); }
void give_back_with_delete(void* block) { ::operator delete(block); }

void take_many(void** blocks, size_t count, size_t size) {
  for (size_t index = 0; index < count; ++index) blocks[index] = std::malloc(size);
}

void give_back_many(void** blocks, size_t count) {
  for (size_t index = 0; index < count; ++index) std::free(blocks[index]);
}

/// Returns how many blocks it has put in `blocks`.
int take_in_every_way(void** blocks, size_t size) {
  void* aligned = nullptr;
  const std::array all{std::malloc(size),
                       std::calloc(2, size / 2),
                       std::realloc(std::malloc(size / 2), size),
                       reallocarray(nullptr, 2, size / 2),
                       posix_memalign(&aligned, 64, size) == 0 ? aligned : nullptr,
                       std::aligned_alloc(64, size),
                       memalign(64, size),
                       valloc(size)};
  std::ranges::copy(all, blocks);
  return all.size();
}

void* take_under_alloca(size_t room) {
  *static_cast<volatile char*>(alloca(room)) = 0;
  return take(kLarge);
}
void* take_from_left(size_t room) { return take_under_alloca(room); }
void* take_from_right(size_t room) { return take_under_alloca(room); }

void* take_on_native_thread() {
  void* block = nullptr;
  std::thread([&] { block = take(kLarge); }).join();
  return block;
}

void* take_on_fiber() {
  std::vector<char> stack(size_t{64} << 10U);
  ucontext_t back, fiber;
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  fiber.uc_link = &back;
  makecontext(&fiber, [] { block_of_fiber = take(kLarge); }, 0);
  swapcontext(&back, &fiber);
  return block_of_fiber;
}

bool catches_bad_alloc() try {
  ::operator delete(::operator new(size_t{1} << 60U));
  return false;
} catch (const std::bad_alloc&) {
  return ::operator new(size_t{1} << 60U, std::nothrow) == nullptr;
}

/// Returns how many of the children ended well.
int fork_amid_allocations(int children) {
  const Churn churn;
  int ended_well = 0;
  for (int count = 0; count < children; ++count) {
    // _Fork runs no handlers, so its child may use mmap but not malloc.
    const bool runs_handlers = count % 2 == 0;
    const pid_t child = runs_handlers ? fork() : _Fork();
    if (child == 0) {
      if (runs_handlers) use_and_free();
      _exit(munmap(map(kLarge), kLarge));
    }
    int status = 1;
    waitpid(child, &status, 0);
    ended_well += status == 0 ? 1 : 0;
  }
  return ended_well;
}

int signal_amid_allocations(int signals) {
  std::signal(SIGUSR1, [](int) {
    munmap(map(kLarge), kLarge);
    ++handled_signals;
  });
  Churn churn;
  for (int count = 0; count < signals; ++count) {
    pthread_kill(churn.first(), SIGUSR1);
    while (handled_signals == count) std::this_thread::yield();
  }
  return handled_signals;
}

int load_amid_allocations(const char* library, int times) {
  const Churn churn;
  int loaded = 0;
  for (int count = 0; count < times; ++count) {
    if (void* handle = dlopen(library, RTLD_NOW)) loaded += dlclose(handle) == 0 ? 1 : 0;
  }
  return loaded;
}

void allocate_for_ever() {
  for (void* kept = nullptr;;) std::free(std::exchange(kept, std::malloc(kLarge)));
}

}  // extern "C"

#pragma GCC visibility pop
