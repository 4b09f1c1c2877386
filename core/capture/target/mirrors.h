#pragma once

#include <span>
#include <vector>

#include "base/huge_pages.h"
#include "capture/target/target.h"

namespace unpin {

/// Our room for a copy of a target's memory. It is slow to fault in, so one capture of a process
/// leaves it for the next.
class Mirrors {
 public:
  /// Where `range` goes, in one piece. That stays the same from call to call. Throws bad_alloc.
  std::byte* reserve(AddressRange range);
  /// Frees the room that none of `ranges` would get.
  void keep_for(std::span<const AddressRange> ranges);
  /// The kernel may then turn any page to zeros, until it is written again.
  void lend_to_kernel() const;
  bool is_empty() const { return mirrors_.empty(); }

 private:
  /// It has a margin for its addresses to grow into.
  struct Mirror {
    AddressRange range;
    ZeroPages pages;
  };

  std::vector<Mirror>::iterator find(AddressRange range);

  std::vector<Mirror> mirrors_;
};

/// Faults in a page of a mirror, or takes it back from the kernel, without changing it.
inline void write_as_it_is(volatile std::byte& byte) { byte = byte; }

}  // namespace unpin
