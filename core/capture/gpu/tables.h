#pragma once

#include <optional>
#include <vector>

#include "capture/target/memory.h"

// The containers of PyTorch's allocator. Each is known by its shape, since its place in the
// allocator changes from one release to the next and no header states it.
namespace unpin::gpu {

/// Where the values of the `std::set` or `std::map` whose header node is at `header` are.
std::optional<std::vector<Address>> tree_values(Memory& memory, Address header);

/// The slots that a `ska::flat_hash_map` or set at `table` has; 0 until it is first used.
std::optional<uint64_t> flat_table_slots(Memory& memory, Address table);

/// Where its values are, if they have this size.
std::optional<std::vector<Address>> flat_table_values(Memory& memory, Address table,
                                                      uint64_t value_size);

}  // namespace unpin::gpu
