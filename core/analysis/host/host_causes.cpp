#include "analysis/host/host_causes.h"

#include <fmt/format.h>

#include <array>
#include <map>

#include "analysis/diagnosis/native_leaks.h"
#include "base/text.h"

namespace unpin {
namespace {

using Part = HostSummary::Part;
using Cause = std::optional<HostCause>;

constexpr uint64_t kMiB = uint64_t{1} << 20U;

/// Every process has some of each. Too much is at least 64 MiB, and also `percent` of what the
/// kernel cannot drop.
bool stands_out(const HostSummary& host, uint64_t bytes, uint64_t percent) {
  const uint64_t droppable = host.bytes_of({HostUse::Library, HostUse::File}) + host.foreign_bytes;
  const uint64_t whole =
      host.totals.resident_bytes - std::min(host.totals.resident_bytes, droppable);
  return bytes >= 64 * kMiB && bytes >= whole / 100 * percent;
}

const HostHolder* largest_holder(const HostSummary& host, std::string_view line) {
  const HostHolder* largest = nullptr;
  for (const HostHolder& holder : host.holders) {
    if (holder.line == line && (largest == nullptr || holder.bytes > largest->bytes))
      largest = &holder;
  }
  return largest;
}

/// The parts with these uses, summed for each value of `key`; the largest sum.
template <typename Key>
Part largest_by(const HostSummary& host, std::initializer_list<HostUse> uses, Key key) {
  std::map<std::decay_t<std::invoke_result_t<Key, const Part&>>, Part> sums;
  Part largest;
  for (const Part& part : host.parts) {
    if (part.is_copied || std::ranges::count(uses, part.use) == 0) continue;
    const auto [entry, is_new] = sums.try_emplace(std::invoke(key, part), part);
    Part& sum = entry->second;
    if (!is_new) {
      for (const auto amount : {&Part::bytes, &Part::count, &Part::bytes_in_buffers})
        sum.*amount += part.*amount;
    }
    if (sum.bytes > largest.bytes) largest = sum;
  }
  return largest;
}

std::string remedy_for_glibc(const HostSummary& host, uint64_t bytes) {
  const uint64_t trimmed = host.totals.trim_frees_bytes;
  if (2 * host.bytes_of({HostUse::FreeInThreadTop}) >= bytes) {
    return fmt::format(
        "Each thread's arena keeps that thread's peak at its end, where malloc_trim does not "
        "reach: it would return {}. Start the program with MALLOC_ARENA_MAX=1, or with "
        "MALLOC_MMAP_THRESHOLD_=131072.",
        format_bytes(trimmed));
  }
  if (2 * trimmed >= bytes) {
    return fmt::format(
        "ctypes.CDLL(None).malloc_trim(0) returns {} of it now. To keep large blocks out of the "
        "heap, start the program with MALLOC_MMAP_THRESHOLD_=131072.",
        format_bytes(trimmed));
  }
  return fmt::format(
      "It lies in gaps smaller than a page, so malloc_trim would return only {}. Drop the small "
      "blocks between them, make what lasts before what does not, or do that work in a subprocess.",
      format_bytes(trimmed));
}

std::string remedy_for_allocator(const Part& free) {
  const bool is_arrows = free.name.substr(0, free.name.find('.')) == "libarrow";
  const std::string_view release =
      is_arrows ? "Call pyarrow.default_memory_pool().release_unused() after large reads. " : "";
  if (free.allocator == Allocator::Tcmalloc) {
    return "tcmalloc returns pages only slowly, and only during later calls. Call "
           "ctypes.CDLL(None).MallocExtension_ReleaseFreeMemory(), or start the program with "
           "TCMALLOC_RELEASE_RATE=10.";
  }
  if (free.allocator == Allocator::Mimalloc) {
    return fmt::format(
        "{}mimalloc purges only during later calls, unless the program starts with "
        "MIMALLOC_PURGE_DELAY=0.",
        release);
  }
  const bool is_preloaded = free.name.substr(0, free.name.find('.')) == "libjemalloc";
  return fmt::format(
      "{}jemalloc purges only during later calls. Start the program with "
      "{}MALLOC_CONF=background_thread:true, or dirty_decay_ms:0{}.",
      release, is_arrows ? "JE_ARROW_" : "",
      is_arrows || is_preloaded ? ""
                                : "; a library may put a prefix on that name, as _RJEM_ in Rust");
}

Cause free_in_malloc(const HostSummary& host) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"glibc", "jemalloc", "tcmalloc", "mimalloc"});
  const Part free =
      largest_by(host, {HostUse::Free, HostUse::FreeInThreadTop},
                 [](const Part& part) { return std::pair(part.allocator, part.name); });
  // A training step frees what the next will need, and that can be half of the process.
  if (!stands_out(host, free.bytes, host.trains ? 70 : 45)) return std::nullopt;
  const bool is_glibc = free.allocator == Allocator::Glibc;
  return HostCause{
      "malloc/free", free.bytes,
      fmt::format("{} has been freed, but {}{} keeps it.", format_bytes(free.bytes),
                  kNames[raw(free.allocator)], free.name.empty() ? "" : " in " + free.name),
      is_glibc ? remedy_for_glibc(host, free.bytes) : remedy_for_allocator(free)};
}

Cause free_in_python(const HostSummary& host) {
  const uint64_t bytes = host.bytes_of({HostUse::PythonFree});
  if (!stands_out(host, bytes, 25)) return std::nullopt;
  return HostCause{
      "python/free", bytes,
      fmt::format(
          "{} is free in Python's arenas, which a few survivors each keep from being returned.",
          format_bytes(bytes)),
      "Filter while you read, with a generator, so that the survivors are not made among millions "
      "of other objects; or do that work in a subprocess. Neither gc.collect() nor malloc_trim "
      "returns it."};
}

Cause leaked(const HostSummary& host, HostUse use, std::string_view line, std::string_view call) {
  const uint64_t bytes = host.bytes_of({use});
  if (bytes < 16 * kMiB) return std::nullopt;
  return HostCause{
      std::string(line), bytes,
      fmt::format("Nothing points at {} that native code allocated.", format_bytes(bytes)),
      fmt::format(
          "A call of {} is missing, so it is never freed. {} names the library, the function and "
          "the Python line.",
          call,
          host.totals.was_sampled != 0 ? "`unpin leaks`" : "`unpin run --at WHERE -- python ...`")};
}

Cause held_by_native_code(const HostSummary& host) {
  const Part cache =
      largest_by(host, {HostUse::HeldByLibrary, HostUse::HeldOtherwise}, [](const Part& part) {
        return std::pair(remedy_for_native_cache(part.cpp_namespace),
                         remedy_for_native_cache(part.cpp_namespace).empty() ? part.name : "");
      });
  const std::string_view remedy = remedy_for_native_cache(cache.cpp_namespace);
  if (!remedy.empty() && stands_out(host, cache.bytes, 15)) {
    return HostCause{"malloc/used", cache.bytes,
                     fmt::format("A cache in C++ ({}) holds {}.", cache.cpp_namespace,
                                 format_bytes(cache.bytes)),
                     std::string(remedy)};
  }
  if (cache.name.empty() || !stands_out(host, cache.bytes, 45)) return std::nullopt;
  return HostCause{
      "malloc/used", cache.bytes,
      fmt::format("The variables of {} hold {}, which no Python object leads to.", cache.name,
                  format_bytes(cache.bytes)),
      "Look for that library's call to clear its cache or pool, or for a limit on it. `unpin run` "
      "shows whether it grows, and which function allocates it."};
}

Cause idle_stacks(const HostSummary& host) {
  const uint64_t bytes = host.bytes_of({HostUse::Stacks});
  if (!stands_out(host, bytes, 15)) return std::nullopt;
  const HostHolder* most = largest_holder(host, "stacks");
  return HostCause{
      "stacks", bytes,
      fmt::format("The stacks of {} have {}{}.", counted(host.totals.threads, "thread"),
                  format_bytes(bytes),
                  most == nullptr
                      ? ""
                      : fmt::format("; {} are {}", format_count(most->count), most->label)),
      "A thread keeps every page that its deepest call touched. Stop and join the threads that "
      "are done, or reuse a few through a thread pool."};
}

Cause mapped_for_little(const HostSummary& host) {
  Part worst;
  for (const Part& part : host.parts) {
    if (part.use == HostUse::File && part.bytes_in_buffers != 0 &&
        part.bytes_in_buffers < part.bytes / 4 && part.bytes > worst.bytes)
      worst = part;
  }
  if (!stands_out(host, worst.bytes, 15)) return std::nullopt;
  return HostCause{
      "files", worst.bytes,
      fmt::format("Tensors of {} keep {} mapped, with {} of it resident.",
                  format_bytes(worst.bytes_in_buffers), worst.name, format_bytes(worst.bytes)),
      "clone() those tensors, and the mapping goes. These pages are page cache, which the kernel "
      "can reclaim, so they count in Rss but get nothing killed."};
}

Cause many_segments(const HostSummary& host) {
  constexpr uint64_t kMoreThanPrefetched = 256;
  const Part shared = largest_by(host, {HostUse::Shared}, &Part::use);
  if (shared.count < kMoreThanPrefetched || !stands_out(host, shared.bytes, 15))
    return std::nullopt;
  return HostCause{"shared", shared.bytes,
                   fmt::format("{} of shared memory stay mapped, with {}.",
                               counted(shared.count, "segment"), format_bytes(shared.bytes)),
                   "A tensor from a worker process keeps its whole segment, and a descriptor. "
                   "clone() what you keep of a batch, and close other segments when you are done."};
}

Cause ownerless(const HostSummary& host) {
  const uint64_t bytes = host.bytes_of({HostUse::Anonymous});
  if (!stands_out(host, bytes, 45)) return std::nullopt;
  return HostCause{
      "anonymous", bytes,
      fmt::format("{} is in mappings that no known allocator or object accounts for.",
                  format_bytes(bytes)),
      "It is a library's own pool, or a call of munmap() is missing. `unpin run --at WHERE -- "
      "python ...` shows whether it grows, and which function maps it."};
}

/// Workers always copy some of the modules' objects. It is abnormal when one container has most.
Cause copied_by_workers(const HostSummary& host) {
  uint64_t bytes = 0, in_objects = 0;
  for (const Part& part : host.parts) {
    bytes += part.is_copied ? part.bytes : 0;
    in_objects += part.is_copied && part.use == HostUse::PythonObjects ? part.bytes : 0;
  }
  const HostHolder* holder = largest_holder(host, "python/objects");
  if (holder == nullptr || holder->bytes < 32 * kMiB || !stands_out(host, in_objects, 15))
    return std::nullopt;
  return HostCause{
      "copied", bytes,
      fmt::format(
          "Forked workers have copied {} of their parent's pages. The most objects, {}, are in {}.",
          format_bytes(bytes), format_bytes(holder->bytes), holder->label),
      "Reading an object writes its reference count, which copies its page. Keep the rows in one "
      "NumPy array, tensor or Arrow table, and make objects from them on demand."};
}

Cause dead_buffers(const HostSummary& host) {
  const uint64_t bytes = std::min(host.dead_buffer_bytes, host.bytes_of({HostUse::Buffers}));
  if (!stands_out(host, bytes, 5)) return std::nullopt;
  return HostCause{
      "buffers", bytes,
      fmt::format("The program can no longer reach {} of buffers.", format_bytes(bytes)),
      "`unpin leaks` names the reference to cut."};
}

}  // namespace

std::vector<HostCause> find_causes(const HostSummary& summary) {
  std::vector<HostCause> causes;
  for (const Cause& cause : {free_in_malloc(summary), free_in_python(summary),
                             leaked(summary, HostUse::Leaked, "malloc/leaked", "free()"),
                             leaked(summary, HostUse::LeakedMapping, "anonymous", "munmap()"),
                             held_by_native_code(summary), idle_stacks(summary),
                             mapped_for_little(summary), many_segments(summary), ownerless(summary),
                             copied_by_workers(summary), dead_buffers(summary)}) {
    if (cause) causes.push_back(*cause);
  }
  std::ranges::stable_sort(causes, std::greater(), &HostCause::bytes);
  return causes;
}

}  // namespace unpin
