#include "timeline.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <ctime>

#include "capture/sampler/peak_watch.h"
#include "next.h"
#include "python_stack.h"

namespace unpin::sampler {

constinit std::atomic<LiveBucket*> live_buckets = nullptr;

namespace {

constexpr uint32_t kStackSlots = 1U << 17U, kMostDevices = 32;

/// What only the sampler needs. It is mapped when the log is opened.
struct Indexes {
  std::array<LiveBucket, 1U << kLiveBucketBits> buckets;
  /// The upper bits of a stack's hash, above its number; by open addressing.
  std::array<uint64_t, kStackSlots> stacks;
  std::array<Device, kMostDevices> devices;
  std::array<PeakWatch, kMostDevices> watches;
};

constinit Log* shared_log = nullptr;
constinit Indexes* indexes = nullptr;
constinit std::array<char, 64> log_path{};

void stop_logging() { live_buckets = nullptr; }

uint16_t add_stack() {
  LogHeader& header = shared_log->header;
  if (header.stacks_used == kMostLoggedStacks ||
      header.frames_used + kLoggedDepth > kMostLoggedFrames) {
    header.lacks_stacks = true;
    return 0;
  }
  LoggedFrame* frames = &shared_log->frames[header.frames_used];
  LoggedStack stack{header.frames_used, list_python_lines({frames, kLoggedDepth}), 0};
  for (const LoggedFrame& frame : std::span(frames, stack.depth))
    stack.place = (std::rotl(stack.place, 23) ^ frame.code.value() ^ frame.line) * kHashMultiplier;
  header.frames_used += stack.depth;
  shared_log->stacks[header.stacks_used] = stack;
  publish(header.stacks_used, header.stacks_used + 1);
  return header.stacks_used;
}

uint16_t current_stack() {
  constexpr uint64_t kNumber = UINT16_MAX;
  const uint64_t hash = hash_python_stack();
  if (hash == 0) return 0;
  for (uint64_t slot = hash >> 32U;; ++slot) {
    uint64_t& entry = indexes->stacks[slot % kStackSlots];
    if (entry == 0) {
      const uint16_t added = add_stack();
      if (added == 0) return 0;
      entry = (hash & ~kNumber) | added;
    }
    if ((entry ^ hash) <= kNumber) return entry & kNumber;
  }
}

/// The host has the first. Past the limit, devices share the last.
PeakWatch& watch_of(Device device) {
  uint32_t slot = 0;
  while (indexes->devices[slot] != device && slot + 1 < kMostDevices) {
    if (indexes->devices[++slot] == Device::Host) indexes->devices[slot] = device;
  }
  return indexes->watches[slot];
}

bool is_of_interest(Device device) {
  if (shared_log->header.device != Device::Any) return shared_log->header.device == device;
  return watch_of(device).high() == std::ranges::max(indexes->watches, {}, &PeakWatch::high).high();
}

uint64_t retire(const void* block, Device device) {
  Link* link = &indexes->buckets[live_bucket_of(address_of(block))].first;
  for (; link->index() != 0; link = &shared_log->blocks[link->index() - 1].next) {
    LoggedBlock& logged = shared_log->blocks[link->index() - 1];
    if (logged.address != Hidden(address_of(block)) || logged.device != device) continue;
    logged.freed_on = current_stack();
    publish(logged.freed_before, shared_log->header.blocks_used);
    watch_of(device).free(logged.bytes.value());
    publish(*link, logged.next);
    return logged.bytes.value();
  }
  return 0;
}

StopCause enter(const void* block, uint64_t bytes, Device device) {
  LogHeader& header = shared_log->header;
  if (header.blocks_used == kMostLoggedBlocks) {
    header.is_full = true;
    return StopCause::None;
  }
  retire(block, device);  // if its free went past the sampler
  const uint16_t stack = current_stack();
  Link& first = indexes->buckets[live_bucket_of(address_of(block))].first;
  shared_log->blocks[header.blocks_used] = {
      Hidden(address_of(block)), Hidden(bytes), 0, stack, 0, device, first};
  publish(header.blocks_used, header.blocks_used + 1);
  publish(first, Link(header.blocks_used));
  const PeakWatch::Verdict verdict =
      watch_of(device).allocate(bytes, stack == 0 ? 0 : shared_log->stacks[stack - 1].place);
  const bool recurs = verdict.has_recurred && header.stops_at_highs == Stops::ForDebugger;
  if (header.stops_at_highs == Stops::Never || !(recurs || verdict.wants_snapshot) ||
      !is_of_interest(device))
    return StopCause::None;
  return recurs ? StopCause::Recurrence : StopCause::High;
}

/// Waits for at most so many milliseconds, and no longer than unpin lives.
void wait_for_answer(uint64_t most) {
  LogHeader& header = shared_log->header;
  const timespec millisecond{.tv_nsec = 1'000'000};
  for (uint64_t waited = 0; waited < most && published(header.stop) != StopCause::None; ++waited) {
    // libc's sleep is a point at which a thread can be cancelled, and malloc must not be.
    ::syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &millisecond, nullptr);
    if (::access(log_path.data(), F_OK) == 0) continue;
    header.stops_at_highs = Stops::Never;
    header.stops_at_failures = 0;
    publish(header.stop, StopCause::None);
  }
}

/// Other threads leave the log as it is until the snapshot is taken. That may be waiting for one
/// of them to end a collection, so they do not wait for ever.
void wait_for_other_thread() { wait_for_answer(3000); }

}  // namespace

void open_log() {
  const char* path = std::getenv(kLogVariable);
  if (path == nullptr || !has_python() || std::strlen(path) >= log_path.size()) return;
  std::memcpy(log_path.data(), path, std::strlen(path));
  const int file = ::open(path, O_RDWR | O_CLOEXEC);
  struct stat status{};
  const bool fits = ::fstat(file, &status) == 0 && status.st_size == sizeof(Log);
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  void* shared =
      fits ? kernel_mmap(nullptr, sizeof(Log), kAccess, MAP_SHARED, file, 0) : MAP_FAILED;
  if (file >= 0) ::close(file);
  if (shared == MAP_FAILED) return;
  shared_log = static_cast<Log*>(shared);
  LogHeader& header = shared_log->header;
  void* own =
      header.magic == kLogMagic && std::atomic_ref(header.interpreters)++ == 0
          ? kernel_mmap(nullptr, sizeof(Indexes), kAccess, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
          : MAP_FAILED;
  if (own == MAP_FAILED) {
    ::syscall(SYS_munmap, shared, sizeof(Log));
    return;
  }
  indexes = static_cast<Indexes*>(own);
  ::pthread_atfork(nullptr, nullptr, stop_logging);
  publish(header.pid, static_cast<uint32_t>(::getpid()));
  live_buckets = indexes->buckets.data();
}

void log_allocation(const void* block, uint64_t bytes, Device device, MayStop may_stop) {
  const Visit visit;
  if (!visit || !is_logging()) return;
  wait_for_other_thread();
  LogHeader& header = shared_log->header;
  StopCause cause = header.stops_at_failures != 0 ? StopCause::Failure : StopCause::None;
  {
    const TableLock lock;
    if (block != nullptr) cause = header.is_full ? StopCause::None : enter(block, bytes, device);
    if (cause == StopCause::None || may_stop == MayStop::No || header.stop != StopCause::None)
      return;
    header.stop_block = header.blocks_used - 1;
    header.failed_bytes = cause == StopCause::Failure ? bytes : 0;
    if (cause == StopCause::Failure) --header.stops_at_failures;
    publish(header.stop, cause);
  }
  if (header.stops_at_highs == Stops::ForDebugger) {
    ::getpriority(static_cast<__priority_which_t>(kPeakBeacon), 0);
    publish(header.stop, StopCause::None);
  } else {
    wait_for_answer(UINT64_MAX);
  }
}

void log_event(const LoggedEvent& event) {
  const TableLock lock;
  LogHeader& header = shared_log->header;
  if (header.events_used >= kMostLoggedEvents) return;
  shared_log->events[header.events_used] = event;
  publish(header.events_used, header.events_used + 1);
}

bool wants_highs() { return shared_log->header.stops_at_highs != Stops::Never; }

uint64_t log_free(const void* block, Device device) {
  const Visit visit;
  if (!visit || !is_logging() || shared_log->header.is_full) return 0;
  wait_for_other_thread();
  const TableLock lock;
  return retire(block, device);
}

}  // namespace unpin::sampler
