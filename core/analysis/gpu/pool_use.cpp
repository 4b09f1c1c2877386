#include "analysis/gpu/pool_use.h"

#include <set>

namespace unpin {

double PoolSummary::fragmentation() const {
  return cached_bytes == 0
             ? 0
             : 1 - static_cast<double>(largest_free_bytes) / static_cast<double>(cached_bytes);
}

PoolUse::PoolUse(const RetentionGraph& retention, const GpuState& gpu)
    : snapshot_(retention.snapshot()), gpu_(gpu), lives_(gpu.blocks.size()) {
  for (const Buffer& buffer : snapshot_.buffers) {
    if (const std::optional<size_t> block = block_of(buffer))
      lives_[*block] = std::max(lives_[*block], std::optional(retention.life(buffer.node)));
  }
}

std::optional<size_t> PoolUse::block_of(const Buffer& buffer) const {
  auto block = std::ranges::upper_bound(gpu_.blocks, buffer.data, {}, &PoolBlock::address);
  if (block == gpu_.blocks.begin()) return std::nullopt;
  --block;
  const bool holds =
      buffer.data < block->address + block->bytes && block->flags.has(BlockFlag::Allocated) &&
      snapshot_.strings[buffer.device] == cuda_device(gpu_.segments[block->segment].device);
  return holds ? std::optional<size_t>(block - gpu_.blocks.begin()) : std::nullopt;
}

/// What empty_cache() gives back of one segment: all of it if all is free, or else the whole free
/// pages of an expandable one. It first waits for other streams.
uint64_t PoolUse::releasable(size_t first, size_t end, bool after_collection) const {
  const PoolSegment& segment = gpu_.segments[gpu_.blocks[first].segment];
  if (segment.flags.has(SegmentFlag::Kept)) return 0;
  const uint64_t page = segment.page_bytes == 0 ? segment.bytes : segment.page_bytes;
  uint64_t bytes = 0;
  uint64_t free_from = 0;
  const auto end_run = [&](uint64_t free_to) {
    const uint64_t first_page = free_from / page + uint64_t{free_from % page != 0};
    bytes += (std::max(free_to / page, first_page) - first_page) * page;
  };
  for (size_t index = first; index < end; ++index) {
    const PoolBlock& block = gpu_.blocks[index];
    if (!block.flags.has(BlockFlag::Allocated) ||
        (after_collection && lives_[index] && is_collectable(*lives_[index])))
      continue;
    const uint64_t offset = raw(block.address) - raw(segment.address);
    end_run(offset);
    free_from = offset + block.bytes;
  }
  end_run(segment.bytes);
  return bytes;
}

std::optional<PoolSummary> PoolUse::summarise(std::string_view device) const {
  PoolSummary pool;
  std::set<uint64_t> private_pools;
  for (size_t first = 0, end = 0; first < gpu_.blocks.size(); first = end) {
    const uint32_t index = gpu_.blocks[first].segment;
    while (end < gpu_.blocks.size() && gpu_.blocks[end].segment == index) ++end;
    const PoolSegment& segment = gpu_.segments[index];
    if (cuda_device(segment.device) != device) continue;
    ++pool.segments;
    pool.expandable_segments += uint64_t{segment.page_bytes != 0};
    pool.reserved_bytes += segment.bytes;
    if (segment.flags.has(SegmentFlag::Private)) {
      private_pools.insert(segment.pool);
      pool.private_bytes += segment.bytes;
    }
    pool.empty_cache_frees += releasable(first, end, false);
    pool.empty_cache_frees_after_collection += releasable(first, end, true);
    for (const PoolBlock& block : std::span(gpu_.blocks).subspan(first, end - first)) {
      if (block.flags.has(BlockFlag::Allocated)) pool.allocated_bytes += block.bytes;
      if (!block.is_free()) continue;
      pool.cached_bytes += block.bytes;
      pool.largest_free_bytes = std::max(pool.largest_free_bytes, block.bytes);
    }
  }
  pool.private_pools = private_pools.size();
  return pool.segments == 0 ? std::nullopt : std::optional(pool);
}

}  // namespace unpin
