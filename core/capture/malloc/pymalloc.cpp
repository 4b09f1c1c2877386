#include "capture/malloc/pymalloc.h"

namespace unpin::malloc {
namespace {

// struct pool_header
constexpr uint64_t kPoolHeader = 48, kBlocksInUse = 0, kFirstFreeBlock = 8;
constexpr uint64_t kSizeClass = 36, kUsedEnd = 40, kLastOffset = 44;

constexpr uint64_t kSizeClasses = 32, kSizeClassStep = 16;

}  // namespace

std::optional<Pool> pymalloc_pool_at(Memory& memory, Address start, uint64_t pool_size) {
  const View header = raw(start) % pool_size == 0 ? memory.view(start, kPoolHeader) : View();
  const uint64_t size = (header.get<uint32_t>(kSizeClass) + uint64_t{1}) * kSizeClassStep;
  const uint64_t used_end = header.get<uint32_t>(kUsedEnd);
  if (size > kSizeClasses * kSizeClassStep ||
      header.get<uint32_t>(kLastOffset) != pool_size - size || used_end < kPoolHeader ||
      used_end > pool_size)
    return std::nullopt;
  const uint64_t blocks =
      header.get<uint32_t>(kBlocksInUse) == 0 ? 0 : (used_end - kPoolHeader) / size;
  return Pool{start + kPoolHeader,
              static_cast<uint32_t>(size),
              static_cast<uint32_t>(blocks),
              {},
              std::min(header.get<uint32_t>(kBlocksInUse), static_cast<uint32_t>(blocks))};
}

bool is_on_pymalloc_free_list(Memory& memory, const Pool& pool, Address block) {
  // The count of blocks bounds a list that damage has closed into a loop.
  Address free = memory.pointer(pool.first - kPoolHeader + kFirstFreeBlock);
  for (uint64_t left = pool.blocks; left > 0 && free != Address::Null; --left) {
    if (free == block) return true;
    free = memory.pointer(free);
  }
  return false;
}

}  // namespace unpin::malloc
