#include "snapshot/gpu_state.h"

#include <algorithm>

namespace unpin {

std::optional<uint64_t> GpuState::room_on(std::string_view device) const {
  const auto board = std::ranges::find(boards, device, &Board::device);
  if (board == boards.end()) return std::nullopt;
  std::optional<uint64_t> room;
  for (const PoolBlock& block : blocks) {
    if (cuda_device(segments[block.segment].device) != device) continue;
    const bool is_room =
        block.is_free() && !segments[block.segment].flags.has(SegmentFlag::Unmapped);
    room = room.value_or(board->free_bytes()) + (is_room ? block.bytes : 0);
  }
  return room;
}

std::optional<size_t> GpuState::block_at(std::string_view device, Address address) const {
  auto block = std::ranges::upper_bound(blocks, address, {}, &PoolBlock::address);
  if (block == blocks.begin()) return std::nullopt;
  --block;
  const bool holds = address < block->address + block->bytes &&
                     device == cuda_device(segments[block->segment].device);
  return holds ? std::optional<size_t>(block - blocks.begin()) : std::nullopt;
}

bool GpuState::is_sound() const {
  constexpr uint64_t kLargest = uint64_t{1} << 48U;
  auto block = blocks.begin();
  for (uint32_t index = 0; index < segments.size(); ++index) {
    const PoolSegment& segment = segments[index];
    uint64_t filled = 0;
    for (; block != blocks.end() && block->segment == index; ++block) {
      if (block->address != segment.address + filled || block->bytes > kLargest) return false;
      filled += block->bytes;
    }
    if (filled == 0 || filled != segment.bytes || filled > kLargest) return false;
  }
  const auto is_sane = [&](const AllocatorEvent& event) {
    return event.kind <= EventKind::Last && event.bytes != 0 &&
           std::max({event.bytes, event.reserved_bytes, event.awaiting_bytes}) <= kLargestEvent;
  };
  return block == blocks.end() && std::ranges::all_of(trace, is_sane) &&
         std::ranges::all_of(pinned_blocks,
                             [&](const PoolBlock& it) { return it.bytes <= kLargest; }) &&
         std::ranges::all_of(bfc_pools,
                             [](const BfcPool& it) { return it.used_bytes <= it.reserved_bytes; });
}

std::string cuda_device(uint64_t ordinal) { return "cuda:" + std::to_string(ordinal); }

}  // namespace unpin
