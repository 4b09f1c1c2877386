#include "snapshot/gpu_state.h"

#include <algorithm>

namespace unpin {

std::optional<uint64_t> GpuState::room_on(std::string_view device) const {
  const auto board = std::ranges::find(boards, device, &Board::device);
  if (board == boards.end()) return std::nullopt;
  std::optional<uint64_t> room;
  for (const PoolBlock& block : blocks) {
    if (cuda_device(segments[block.segment].device) != device) continue;
    room = room.value_or(board->free_bytes()) + (block.is_free() ? block.bytes : 0);
  }
  return room;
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
  return block == blocks.end();
}

std::string cuda_device(uint64_t ordinal) { return "cuda:" + std::to_string(ordinal); }

}  // namespace unpin
