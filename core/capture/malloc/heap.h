#pragma once

#include <string>

#include "capture/target/target.h"
#include "snapshot/host_state.h"

namespace unpin::malloc {

/// Address space that a general allocator manages. What no block in use covers of it is free.
struct Heap {
  enum class Role : uint8_t {
    Blocks,
    Bookkeeping,  // the allocator's own tables, which point at blocks and keep none alive
  };

  AddressRange range;
  Allocator allocator = Allocator::Glibc;
  Role role = Role::Blocks;
  Address library{};  // an address in the file that the allocator is linked into; null for glibc
};

}  // namespace unpin::malloc
