#include "capture/python/counts.h"

#include <algorithm>
#include <limits>

#include "capture/python/values.h"

namespace unpin::python {
namespace {

using platform::kWord;

// The header of a free-threaded build.
constexpr uint64_t kGcBits = 11, kLocalCount = 12, kSharedCount = 16, kHeader = 32;
constexpr uint8_t kTracked = 1, kFrozen = 8, kDeferred = 64;
constexpr int64_t kDeferredCount = std::numeric_limits<int64_t>::max() / 8;

}  // namespace

Counts::Counts(Memory& memory, const Interpreter& python)
    : memory_(memory), layout_(*python.layout) {
  if (!layout_.is_free_threaded) return;
  for (const Address state : python.states(memory)) {
    for (const Address thread : python.threads(memory, state)) add_counts_of_threads(state, thread);
  }
}

// Each thread counts its references to classes, code and globals in an array of its own, in the
// order of the interpreter's table of them.
void Counts::add_counts_of_threads(Address interpreter, Address thread) {
  constexpr uint64_t kTable = 8, kTableSize = 24;
  const Address pool = interpreter + layout_.interpreter.unique_ids;
  const Address own = thread + layout_.thread.own_counts;
  const Pointers objects(memory_, memory_.pointer(pool + kTable), memory_.word(pool + kTableSize));
  const Pointers counts(memory_, memory_.pointer(own),
                        std::min(memory_.word(own + kWord), objects.size()));
  for (uint64_t index = 0; index < counts.size(); ++index) {
    if (counts[index] != Address::Null)
      counted_by_threads_[objects[index]] += static_cast<int32_t>(raw(counts[index]));
  }
}

[[gnu::noinline]] uint32_t Counts::merged_owners(Address object) const {
  const View header = memory_.view(object, kHeader);
  const auto local = header.get<uint32_t>(kLocalCount);
  const auto shared = header.get<int64_t>(kSharedCount);
  if (local == std::numeric_limits<uint32_t>::max()) return kImmortal;
  int64_t count = local + (shared >> 2U);
  if ((header.get<uint8_t>(kGcBits) & kDeferred) != 0) {
    const auto found = counted_by_threads_.find(object);
    count += 1 - kDeferredCount + (found == counted_by_threads_.end() ? 0 : found->second);
  }
  return count > 0 && count < kImmortal ? static_cast<uint32_t>(count) : 0;
}

bool Counts::is_tracked(Address object) const {
  return layout_.is_free_threaded ? (memory_.get<uint8_t>(object + kGcBits) & kTracked) != 0
                                  : memory_.word(object - abi::kGcHeader) != 0;
}

bool Counts::is_frozen(Address object) const {
  return (memory_.get<uint8_t>(object + kGcBits) & kFrozen) != 0;
}

bool Counts::is_deferred(Address object) const {
  return layout_.is_free_threaded && (memory_.get<uint8_t>(object + kGcBits) & kDeferred) != 0;
}

}  // namespace unpin::python
