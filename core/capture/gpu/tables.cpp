#include "capture/gpu/tables.h"

#include <bit>

namespace unpin::gpu {
namespace {

using platform::kWord;

constexpr uint64_t kMostValues = uint64_t{1} << 24U;

// libstdc++'s tree: a node is {colour, parent, left, right, value}, and the header has the count
// where a node has its value.
constexpr uint64_t kParent = 8, kLeft = 16, kRight = 24, kValue = 32;

// The hash table. A slot is a distance, which is negative if the slot is empty, and then the value.
constexpr uint64_t kMask = 8, kLongestProbe = 17, kLoadFactor = 20, kCount = 24;

}  // namespace

std::optional<std::vector<Address>> tree_values(Memory& memory, Address header) {
  const Address root = memory.pointer(header + kParent);
  const uint64_t count = memory.word(header + kValue);
  std::vector<Address> values;
  if (root == Address::Null) {
    const bool is_empty_tree = count == 0 && memory.pointer(header + kLeft) == header &&
                               memory.pointer(header + kRight) == header;
    return is_empty_tree ? std::optional(values) : std::nullopt;
  }
  if (memory.pointer(root + kParent) != header || count > kMostValues) return std::nullopt;
  for (std::vector<Address> pending{root}; !pending.empty() && values.size() <= count;) {
    const Address node = pending.back();
    pending.pop_back();
    values.push_back(node + kValue);
    for (const uint64_t side : {kLeft, kRight}) {
      const Address child = memory.pointer(node + side);
      if (child == Address::Null) continue;
      if (memory.pointer(child + kParent) != node) return std::nullopt;
      pending.push_back(child);
    }
  }
  return values.size() == count ? std::optional(std::move(values)) : std::nullopt;
}

std::optional<uint64_t> flat_table_slots(Memory& memory, Address table) {
  const View fields = memory.view(table, kCount + kWord);
  const uint64_t mask = fields.word(kMask);
  if (fields.get<uint32_t>(kLoadFactor) != std::bit_cast<uint32_t>(0.5F) || mask > kMostValues ||
      !std::has_single_bit(mask + 1) || fields.word(kCount) > mask ||
      !memory.is_mapped(fields.pointer(0), kWord))
    return std::nullopt;
  return mask == 0 ? 0 : mask + fields.get<uint8_t>(kLongestProbe);
}

std::optional<std::vector<Address>> flat_table_values(Memory& memory, Address table,
                                                      uint64_t value_size) {
  const std::optional<uint64_t> slots = flat_table_slots(memory, table);
  if (!slots) return std::nullopt;
  const uint64_t stride = kWord + value_size;
  const Address first = memory.pointer(table);
  const View bytes = memory.view(first, *slots * stride + 1);
  std::vector<Address> values;
  for (uint64_t slot = 0; bytes && slot < *slots; ++slot) {
    if (bytes.get<int8_t>(slot * stride) >= 0) values.push_back(first + slot * stride + kWord);
  }
  return values.size() == memory.word(table + kCount) ? std::optional(std::move(values))
                                                      : std::nullopt;
}

}  // namespace unpin::gpu
