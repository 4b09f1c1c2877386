// The unwinder takes about a microsecond a frame, so it sees each stack only once. The tree of
// stacks remembers each frame's size. A later sample steps from one return address to the next by
// those sizes, and has a known stack if every address is the one that the tree has there.

#include "native_stack.h"

#include <pthread.h>

#include <utility>

#include "unwinder.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] void* __libc_stack_end;

namespace unpin::sampler {
namespace {

constexpr unsigned kFrameBucketBits = 15, kSizeBits = 16;
constexpr uint64_t kSizeMask = (1U << kSizeBits) - 1;
/// In place of a size, in the frame that ends a stack.
constexpr uint64_t kOutermost = kSizeMask;

struct alignas(8) FrameBucket {
  uint32_t reserved;
  Link first;
};

constinit std::array<FrameBucket, 1U << kFrameBucketBits> frame_buckets{};

NativeFrame& frame_at(Index index) { return table.native_frames[index - 1]; }

Link& frame_bucket(Index callee, uintptr_t return_address) {
  const uint64_t key = return_address ^ uint64_t { callee } << 40U;
  return frame_buckets[key * kHashMultiplier >> (64 - kFrameBucketBits)].first;
}

bool is_frame(Index index, Index callee, uintptr_t return_address) {
  const NativeFrame& frame = frame_at(index);
  return frame.callee == callee && frame.return_address == Hidden(return_address);
}

/// Needs no lock.
Index find_frame(Index callee, uintptr_t return_address) {
  // The frames of a new stack are added in a row, which saves most look-ups and cache misses.
  if (callee < published(table.header.native_frames_used) &&
      is_frame(callee + 1, callee, return_address))
    return callee + 1;
  Index index = published(frame_bucket(callee, return_address)).index();
  while (index != 0 && !is_frame(index, callee, return_address))
    index = frame_at(index).next.index();
  return index;
}

Index add_frame(Index callee, uintptr_t return_address) {
  Header& header = table.header;
  if (header.native_frames_used == kMostNativeFrames) {
    header.lacks_frames = 1;
    return 0;
  }
  const Index index = header.native_frames_used + 1;
  Link& bucket = frame_bucket(callee, return_address);
  frame_at(index) = {Hidden(return_address), callee, bucket, Hidden(0)};
  publish<uint64_t>(header.native_frames_used, index);
  publish(bucket, Link(index));
  return index;
}

/// A frame has several sizes if it aligns the stack or calls alloca.
void add_size(NativeFrame& frame, uint64_t size) {
  const uint64_t sizes = frame.sizes.value();
  for (uint64_t rest = sizes; rest != 0; rest >>= kSizeBits) {
    if ((rest & kSizeMask) == size) return;
  }
  publish(frame.sizes, Hidden(sizes << kSizeBits | size));
}

/// Bounds the steps, as a frame may be smaller than it was. glibc puts a thread's descriptor above
/// its stack. Far from both, as on a fiber's stack, no step is allowed.
uintptr_t end_of_stack(uintptr_t stack_pointer) {
  constexpr uintptr_t kDeepest = 8U << 20U;
  for (const uintptr_t end : {uintptr_t{::pthread_self()}, address_of(__libc_stack_end)}) {
    if (end - stack_pointer < kDeepest) return end;
  }
  return stack_pointer;
}

struct Match {
  Index frame = 0;
  bool is_whole = false;
};

#ifdef __aarch64__
/// A return address has no fixed place in its frame here, so the chain of frame records is followed
/// instead. Each has the caller's record and then the return address, which may be signed.
Match match_known_stack(Call call, uintptr_t record) {
  constexpr uintptr_t kWithoutSignature = (uintptr_t{1} << 48U) - 1, kWord = sizeof record;
  const uintptr_t end = end_of_stack(call.stack_pointer);
  Match match;
  for (Index caller = find_frame(0, call.return_address); caller != 0;) {
    match.frame = caller;
    match.is_whole = (published(frame_at(caller).sizes).value() & kSizeMask) == kOutermost;
    const auto above = load<uintptr_t>(record);
    if (match.is_whole || above <= record || above > end - 2 * kWord) break;
    record = above;
    caller = find_frame(caller, load<uintptr_t>(record + kWord) & kWithoutSignature);
  }
  return match;
}
#else
/// A return address is in the word below its caller's stack pointer.
Match match_known_stack(Call call) {
  const uintptr_t end = end_of_stack(call.stack_pointer);
  Match match;
  for (Index caller = find_frame(0, call.return_address); caller != 0;) {
    match.frame = std::exchange(caller, 0);
    uint64_t sizes = published(frame_at(match.frame).sizes).value();
    match.is_whole = (sizes & kSizeMask) == kOutermost;
    for (; !match.is_whole && sizes != 0 && caller == 0; sizes >>= kSizeBits) {
      const uintptr_t above = call.stack_pointer + (sizes & kSizeMask) * sizeof(uintptr_t);
      if (above <= end) caller = find_frame(match.frame, load<uintptr_t>(above - sizeof above));
      if (caller != 0) call.stack_pointer = above;
    }
  }
  return match;
}
#endif

[[gnu::noinline]] Index unwind_and_intern(uintptr_t start) {
  Backtrace trace;
  unwind(start, trace);
  const TableLock lock;
  Index callee = 0;
  for (uint32_t depth = 0; depth < trace.depth; ++depth) {
    const Call& call = trace.calls[depth];
    Index index = find_frame(callee, call.return_address);
    if (index == 0) index = add_frame(callee, call.return_address);
    if (index == 0) break;
    if (depth + 1 == trace.depth) {
      add_size(frame_at(index), kOutermost);
    } else if (const uint64_t size =
                   (trace.calls[depth + 1].stack_pointer - call.stack_pointer) / sizeof(uintptr_t);
               size != 0 && size < kOutermost) {
      add_size(frame_at(index), size);
    }
    callee = index;
  }
  return callee;
}

}  // namespace

[[gnu::noinline]] Index record_native_stack() {
  const Call call{address_of(__builtin_return_address(0)), address_of(__builtin_dwarf_cfa())};
#ifdef __aarch64__
  const Match match = match_known_stack(call, address_of(__builtin_frame_address(0)));
#else
  const Match match = match_known_stack(call);
#endif
  if (match.is_whole || table.header.lacks_frames != 0) return match.frame;
  return unwind_and_intern(call.stack_pointer);
}

}  // namespace unpin::sampler
