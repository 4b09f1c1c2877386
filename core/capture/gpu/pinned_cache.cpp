#include "capture/gpu/pinned_cache.h"

#include <algorithm>
#include <map>

#include "capture/gpu/tables.h"
#include "capture/malloc/glibc.h"

namespace unpin::gpu {
namespace {

using platform::kWord;

constexpr uint64_t kShortestMutex = 40;  // which a HostBlock starts with

/// Finds each table from a block's data to the block, which has its size, that data and whether it
/// is in use. A table of private pools leads to more of them.
void add_pinned_blocks(Memory& memory, Address object, bool has_pools,
                       std::map<Address, PoolBlock>& blocks) {
  constexpr uint64_t kLargestObject = 4096;
  const uint64_t size =
      std::min(kLargestObject, malloc::glibc::usable_size(memory, object).value_or(kLargestObject));
  for (Address field = object; field < object + size; field = field + kWord) {
    for (const Address entry :
         flat_table_values(memory, field, 2 * kWord).value_or(std::vector<Address>())) {
      const Address data = memory.pointer(entry);
      const View block = memory.view(
          memory.pointer(entry + kWord) + kShortestMutex + memory.architecture().longer_mutex,
          3 * kWord);
      if (data == Address::Null || block.pointer(kWord) != data || block.word(0) > kLargestEvent)
        continue;
      blocks[data] = {data, block.word(0)};
      blocks[data].flags.set(BlockFlag::Allocated, block.get<uint8_t>(2 * kWord) != 0);
    }
    if (!has_pools) continue;
    // These are {two halves of an id, the pool}.
    for (const Address entry :
         flat_table_values(memory, field, 3 * kWord).value_or(std::vector<Address>()))
      add_pinned_blocks(memory, memory.pointer(entry + 2 * kWord), false, blocks);
  }
}

}  // namespace

std::vector<PoolBlock> read_pinned_cache(Memory& memory, Address allocator) {
  std::map<Address, PoolBlock> by_address;
  // The variable has a vtable, and then a pointer to all the rest.
  add_pinned_blocks(memory, memory.pointer(allocator + kWord), true, by_address);
  std::vector<PoolBlock> blocks;
  blocks.reserve(by_address.size());
  for (const auto& [address, block] : by_address) blocks.push_back(block);
  return blocks;
}

}  // namespace unpin::gpu
