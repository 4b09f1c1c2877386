#include "analysis/gpu/pool_use.h"

#include <fmt/format.h>

#include <map>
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
  const std::optional<size_t> block = gpu_.block_at(snapshot_.strings[buffer.device], buffer.data);
  return block && gpu_.blocks[*block].flags.has(BlockFlag::Allocated) ? block : std::nullopt;
}

std::string name_of_private_pool(const PoolSegment& segment) {
  return fmt::format("graph or private pool ({}, {})", segment.pool >> 32U,
                     static_cast<uint32_t>(segment.pool));
}

std::string PoolUse::name_of_use(size_t block) const {
  const Flags<BlockFlag> flags = gpu_.blocks[block].flags;
  const PoolSegment& segment = gpu_.segments[gpu_.blocks[block].segment];
  if (flags.has(BlockFlag::BlasWorkspace)) return "cuBLAS workspaces";
  if (flags.has(BlockFlag::AwaitsIpc)) return std::string(kAwaitsIpc);
  if (flags.has(BlockFlag::AwaitsStreams)) return "freed, waiting for other streams";
  return segment.flags.has(SegmentFlag::Private) ? name_of_private_pool(segment) : "unnamed";
}

std::span<const PoolBlock> PoolUse::blocks_of(uint32_t segment) const {
  return std::ranges::equal_range(gpu_.blocks, segment, {}, &PoolBlock::segment);
}

// That is all of a segment if all is free, or else the whole free pages of an expandable one.
// empty_cache() first waits for other streams.
uint64_t PoolUse::releasable(uint32_t segment_index,
                             const std::function<bool(size_t)>& is_freed) const {
  const PoolSegment& segment = gpu_.segments[segment_index];
  if (segment.flags.has(SegmentFlag::Kept) || segment.flags.has(SegmentFlag::Unmapped)) return 0;
  const uint64_t page = segment.page_bytes == 0 ? segment.bytes : segment.page_bytes;
  uint64_t bytes = 0;
  uint64_t free_from = 0;
  const auto end_run = [&](uint64_t free_to) {
    const uint64_t first_page = free_from / page + uint64_t{free_from % page != 0};
    bytes += (std::max(free_to / page, first_page) - first_page) * page;
  };
  for (const PoolBlock& block : blocks_of(segment_index)) {
    if (!block.flags.has(BlockFlag::Allocated) || is_freed(&block - gpu_.blocks.data())) continue;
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
  for (uint32_t index = 0; index < gpu_.segments.size(); ++index) {
    const PoolSegment& segment = gpu_.segments[index];
    if (cuda_device(segment.device) != device) continue;
    ++pool.segments;
    pool.expandable_segments += uint64_t{segment.page_bytes != 0};
    pool.reserved_bytes += segment.bytes;
    if (segment.flags.has(SegmentFlag::Private)) {
      private_pools.insert(segment.pool);
      pool.private_bytes += segment.bytes;
    }
    const bool is_unmapped = segment.flags.has(SegmentFlag::Unmapped);
    if (is_unmapped) pool.unmapped_bytes += segment.bytes;
    pool.empty_cache_frees += releasable(index, [](size_t) { return false; });
    pool.empty_cache_frees_after_collection += releasable(
        index, [&](size_t block) { return lives_[block] && is_collectable(*lives_[block]); });
    for (const PoolBlock& block : blocks_of(index)) {
      if (block.flags.has(BlockFlag::Allocated)) pool.allocated_bytes += block.bytes;
      if (!block.is_free() || is_unmapped) continue;
      pool.cached_bytes += block.bytes;
      pool.largest_free_bytes = std::max(pool.largest_free_bytes, block.bytes);
    }
  }
  pool.private_pools = private_pools.size();
  return pool.segments == 0 ? std::nullopt : std::optional(pool);
}

std::optional<PinnedCache> summarise_pinned(const Snapshot& snapshot, const GpuState& gpu) {
  if (gpu.pinned_blocks.empty()) return std::nullopt;
  PinnedCache cache;
  std::map<Address, uint64_t> room;
  for (const PoolBlock& block : gpu.pinned_blocks) {
    (block.is_free() ? cache.cached_bytes : cache.allocated_bytes) += block.bytes;
    if (!block.is_free()) room[block.address] = block.bytes;
  }
  for (const Buffer& buffer : snapshot.buffers) {
    if (const auto block = room.extract(buffer.data))
      cache.tensor_bytes += std::min(buffer.bytes, block.mapped());
  }
  return cache;
}

}  // namespace unpin
