#pragma once

#include <absl/container/flat_hash_map.h>

#include "capture/python/interpreter.h"

namespace unpin::python {

/// Reads what an object's header says of its owners and of the collector.
class Counts {
 public:
  /// Immortal objects state 2**31 or more from 3.12, and static ones 999,999,999 before.
  static constexpr uint32_t kImmortal = 1U << 29U;

  Counts(Memory& memory, const Interpreter& python);

  /// The reference count, capped at kImmortal. It is zero for a dead object, including one whose
  /// count has been overwritten with the link of a free list.
  uint32_t owners(Address object) const {
    if (layout_.is_free_threaded) return merged_owners(object);
    constexpr uint64_t kImplausible = uint64_t{1} << 33U, kWithoutFlags = (uint64_t{1} << 48U) - 1;
    const uint64_t count = memory_.word(object + abi::kRefcount);
    if (count < kImplausible) return static_cast<uint32_t>(std::min<uint64_t>(count, kImmortal));
    // Only immortal objects have flags.
    const bool is_immortal = layout_.has_flags_in_count && (count & kWithoutFlags) >> 31U == 1;
    return is_immortal ? kImmortal : 0;
  }

  /// Whether the collector tracks the object. Its type must be one that the collector can track.
  bool is_tracked(Address object) const;
  /// Whether gc.freeze() has frozen the object. Ask this only of a free-threaded build; the others
  /// keep frozen objects on a list.
  bool is_frozen(Address object) const;
  /// A free-threaded build leaves it to the collector to free modules, classes, code and most
  /// functions, and frames do not count their references to those. `owners` includes one reference
  /// that stands for those.
  bool is_deferred(Address object) const;

 private:
  uint32_t merged_owners(Address object) const;
  void add_counts_of_threads(Address interpreter, Address thread);

  Memory& memory_;
  const Layout& layout_;
  absl::flat_hash_map<Address, int64_t> counted_by_threads_;
};

}  // namespace unpin::python
