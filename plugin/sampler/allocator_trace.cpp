#include "allocator_trace.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace unpin::sampler {
namespace {

// These mirror c10's DeviceStats, of which a call reports only two numbers.
struct Stat {
  uint64_t current, peak, added, removed;
};

struct StatArray {
  Stat all, small, large;

  bool adds_up() const { return all.current == small.current + large.current; }
};

struct FirstStats {
  StatArray allocated_bytes, reserved_bytes;
};

/// Later releases have a table between the two parts.
struct LaterStats {
  StatArray active_bytes, inactive_split_bytes, requested_bytes;
  uint64_t retries, failures;
  Stat oversize_allocations, oversize_segments;
  uint64_t synchronisations;  // one each time that the cache is emptied
};

/// c10::cuda::CUDAStream.
struct TorchStream {
  uint16_t device;
  uint64_t id;
};

struct TracedDevice {
  bool was_sought;
  uintptr_t stats;  // the LaterStats; 0 if they were not found
  TorchStream (*current_stream)(int8_t);
  LaterStats before;
  uint64_t awaiting_bytes;
};

constinit std::array<TracedDevice, 64> traced_devices{};

/// Reads through the kernel, since most of what the search follows is no pointer.
class OwnMemory {
 public:
  OwnMemory() : file_(::syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC)) {}
  OwnMemory(const OwnMemory&) = delete;
  OwnMemory& operator=(const OwnMemory&) = delete;
  ~OwnMemory() { ::syscall(SYS_close, file_); }

  /// Zeros where it is unreadable.
  template <typename T>
  T get(uintptr_t address) const {
    T value{};
    return ::syscall(SYS_pread64, file_, &value, sizeof value, address) == sizeof value ? value
                                                                                        : T{};
  }

 private:
  long file_;
};

uintptr_t find_stats_in(const OwnMemory& memory, uintptr_t part, const AllocatorCall& call) {
  constexpr uintptr_t kNearest = 40 + 4 * sizeof(StatArray), kLeeway = 64;
  for (uintptr_t first = part + kNearest; first <= part + kNearest + kLeeway; first += 8) {
    const auto [allocated, reserved] = memory.get<FirstStats>(first);
    if (allocated.all.current != call.allocated_bytes || !allocated.adds_up() ||
        reserved.all.current != call.reserved_bytes || !reserved.adds_up())
      continue;
    for (uintptr_t gap = 0; gap <= kLeeway; gap += 8) {
      const auto later = memory.get<LaterStats>(first + sizeof(FirstStats) + gap);
      if (later.active_bytes.all.current == call.allocated_bytes && later.active_bytes.adds_up() &&
          later.requested_bytes.adds_up() && later.requested_bytes.all.current != 0)
        return first + sizeof(FirstStats) + gap;
    }
  }
  return 0;
}

/// The native allocator has a vector with one part for each device. The right part is known by the
/// two numbers of the device's first allocation.
uintptr_t find_stats(const AllocatorCall& call, const void* caller) {
  constexpr uintptr_t kLargestAllocator = 32U << 10U, kLongestVector = 8 * traced_devices.size();
  const void* variable = find_symbol_from(caller, "_ZN3c104cuda20CUDACachingAllocator9allocatorE");
  if (variable == nullptr) return 0;
  const OwnMemory memory;
  const auto allocator = load<uintptr_t>(address_of(variable));
  for (uintptr_t field = allocator; field < allocator + kLargestAllocator; field += 8) {
    const auto [first, last, end] = memory.get<std::array<uintptr_t, 3>>(field);
    const uintptr_t place = first + uintptr_t{8} * call.device;
    if (place >= last || last > end || end - first > kLongestVector) continue;
    if (const uintptr_t stats = find_stats_in(memory, memory.get<uintptr_t>(place), call))
      return stats;
  }
  return 0;
}

/// The program may have reset the counter.
uint64_t growth(uint64_t before, uint64_t now) { return now - (now < before ? 0 : before); }

}  // namespace

void* find_symbol_from(const void* caller, const char* name) {
  Dl_info place{};
  void* library =
      ::dladdr(caller, &place) == 0 ? nullptr : ::dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return ::dlsym(library == nullptr ? RTLD_NEXT : library, name);
}

void trace_allocator(const AllocatorCall& call, const void* caller) {
  using Kind = LoggedEvent::Kind;
  const Visit visit;
  if (!visit || !is_logging() || call.device >= traced_devices.size()) return;
  TracedDevice& device = traced_devices[call.device];
  if (!device.was_sought && call.kind == Kind::Allocate) {
    device.was_sought = true;
    device.current_stream = reinterpret_cast<TorchStream (*)(int8_t)>(
        find_symbol_from(caller, "_ZN3c104cuda20getCurrentCUDAStreamEa"));
    if (device.current_stream != nullptr) device.stats = find_stats(call, caller);
  }
  if (device.stats == 0) return;
  const auto now = load<LaterStats>(device.stats);
  const Stat& requested = now.requested_bytes.all;
  const Stat& earlier = device.before.requested_bytes.all;
  // The current figure is never reset, but it also falls when a waiting block becomes free.
  const uint64_t asked_for = device.awaiting_bytes == 0 ? requested.current - earlier.current
                                                        : growth(earlier.added, requested.added);
  const bool knows_request =
      call.kind == Kind::Allocate && asked_for != 0 && asked_for <= call.bytes;
  const uint64_t retries = growth(device.before.retries, now.retries);
  const uint64_t stream =
      call.kind == Kind::Free ? 0 : device.current_stream(static_cast<int8_t>(call.device)).id;
  device.awaiting_bytes = now.active_bytes.all.current - call.allocated_bytes;
  log_event({address_of(call.block), knows_request ? asked_for : call.bytes,
             static_cast<uint32_t>(call.reserved_bytes / kEventUnit),
             static_cast<uint32_t>(device.awaiting_bytes / kEventUnit),
             static_cast<uint32_t>(stream ^ stream >> 32U), call.device, call.kind,
             uint8_t{growth(device.before.synchronisations, now.synchronisations) > retries},
             uint8_t{retries != 0}});
  device.before = now;
}

}  // namespace unpin::sampler
