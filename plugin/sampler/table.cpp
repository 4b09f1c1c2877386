#include "table.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <type_traits>

extern "C" {
alignas(unpin::sampler::kLargestPage)
    [[gnu::visibility("default")]] unpin::sampler::Table unpin_sampler_table;
}

namespace unpin::sampler {

// Programs call malloc before any constructor has run.
static_assert(std::is_trivially_default_constructible_v<Table>);
[[gnu::alias("unpin_sampler_table")]] extern Table table;

namespace {

/// A page of its own, which the kernel zeroes in a child. A zeroed mutex is unlocked.
struct alignas(kLargestPage) LockPage {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
};

constinit LockPage lock_page;
constinit thread_local volatile bool is_visiting = false;

}  // namespace

void open_table() {
  if (::madvise(&lock_page, sizeof lock_page, MADV_WIPEONFORK) != 0)
    ::pthread_atfork(nullptr, nullptr, [] { lock_page.mutex = PTHREAD_MUTEX_INITIALIZER; });
  // Most of the table is never touched, and a huge page would make it resident.
  ::madvise(&table, sizeof table, MADV_NOHUGEPAGE);
  table.header.version = kVersion;
  publish(table.header.magic, kMagic);
}

TableLock::TableLock() { ::pthread_mutex_lock(&lock_page.mutex); }
TableLock::~TableLock() { ::pthread_mutex_unlock(&lock_page.mutex); }

Visit::Visit() : is_outermost_(!is_visiting), errno_(errno) { is_visiting = true; }

Visit::~Visit() {
  is_visiting = !is_outermost_;
  errno = errno_;
}

}  // namespace unpin::sampler
