#include "analysis/gpu/fragmentation.h"

#include <map>
#include <set>

namespace unpin {
namespace {

/// The driver takes back whole segments, or whole pages of an expandable one. A block pins those
/// that it is in if they are all at most a quarter in use.
std::set<size_t> pinning_blocks(const GpuState& gpu, std::string_view device) {
  using Page = std::pair<uint32_t, uint64_t>;
  std::map<Page, uint64_t> in_use;
  std::vector<std::tuple<size_t, Page, Page, uint64_t>> candidates;
  for (size_t index = 0; index < gpu.blocks.size(); ++index) {
    const PoolBlock& block = gpu.blocks[index];
    const PoolSegment& segment = gpu.segments[block.segment];
    if (!block.flags.has(BlockFlag::Allocated) || segment.flags.has(SegmentFlag::Kept) ||
        segment.flags.has(SegmentFlag::Unmapped) || cuda_device(segment.device) != device)
      continue;
    const uint64_t size = segment.page_bytes == 0 ? segment.bytes : segment.page_bytes;
    const uint64_t start = raw(block.address) - raw(segment.address), end = start + block.bytes;
    const Page first{block.segment, start / size}, last{block.segment, (end - 1) / size};
    in_use[first] += std::min(block.bytes, size - start % size);
    if (last != first) in_use[last] += end - last.second * size;
    if (block.bytes < size) candidates.emplace_back(index, first, last, size / 4);
  }
  std::set<size_t> blocks;
  for (const auto& [index, first, last, most] : candidates) {
    if (in_use[first] <= most && in_use[last] <= most) blocks.insert(index);
  }
  return blocks;
}

/// The line that allocated the most of them.
std::optional<Location> usual_line_of(const Snapshot& snapshot, std::span<const NodeId> buffers) {
  std::map<std::pair<std::string, uint32_t>, uint64_t> counts;
  for (const NodeId buffer : buffers) {
    if (const auto line = line_on(snapshot, snapshot.allocated_on(buffer)))
      ++counts[{line->file, line->line}];
  }
  const auto most = std::ranges::max_element(counts, {}, [](auto& each) { return each.second; });
  if (most == counts.end()) return std::nullopt;
  return Location{most->first.first, most->first.second};
}

void measure_pin(const GpuState& gpu, const PoolUse& use, const std::set<size_t>& blocks,
                 SegmentPin& pin) {
  std::set<uint32_t> segments;
  for (const size_t index : blocks) {
    segments.insert(gpu.blocks[index].segment);
    pin.bytes += gpu.blocks[index].bytes;
  }
  pin.blocks = blocks.size();
  pin.segments = segments.size();
  for (const uint32_t segment : segments) {
    const uint64_t as_it_is = use.releasable(segment, [](size_t) { return false; });
    pin.returns_bytes +=
        use.releasable(segment, [&](size_t index) { return blocks.contains(index); }) - as_it_is;
    for (const PoolBlock& block : use.blocks_of(segment))
      pin.pinned_bytes += block.flags.has(BlockFlag::Allocated) ? 0 : block.bytes;
    pin.pinned_bytes -= as_it_is;
  }
}

}  // namespace

Fragmentation explain_fragmentation(RetentionGraph& retention, const GpuState& gpu,
                                    const PoolUse& use, std::string_view device, size_t most_pins) {
  // Every pool has a last segment that is not yet filled.
  constexpr uint64_t kLeastWorthNaming = 32U << 20U, kLeastShare = 20;
  const Snapshot& snapshot = retention.snapshot();
  Fragmentation found{.forecast = forecast_pool(gpu, device)};
  const std::set<size_t> blocks = pinning_blocks(gpu, device);
  if (blocks.empty()) return found;
  SegmentPin all;
  measure_pin(gpu, use, blocks, all);
  found.pinning_bytes = all.bytes;
  found.returns_bytes = all.returns_bytes;
  const uint64_t reserved = use.summarise(device).value_or(PoolSummary()).reserved_bytes;
  if (all.returns_bytes - all.bytes < std::max(kLeastWorthNaming, reserved / kLeastShare))
    return found;

  std::map<NodeId, size_t> block_of;
  std::vector<NodeId> buffers;
  for (const Buffer& buffer : snapshot.buffers) {
    const std::optional<size_t> block = use.block_of(buffer);
    if (!block || !blocks.contains(*block)) continue;
    block_of[buffer.node] = *block;
    buffers.push_back(buffer.node);
  }
  for (DeviceHolder& holder : rank_holders(retention, buffers, buffers.size())) {
    std::set<size_t> own;
    for (const NodeId buffer : holder.buffers) own.insert(block_of[buffer]);
    SegmentPin& pin = found.pins.emplace_back(SegmentPin{.label = holder.label});
    measure_pin(gpu, use, own, pin);
    pin.allocated_at = usual_line_of(snapshot, holder.buffers);
    pin.buffers = std::move(holder.buffers);
    if (holder.edges == EdgeClassId::None) continue;
    if (const auto& sites = retention.source_facts(holder.edges).sites; !sites.empty())
      pin.stored_at = sites.front();
  }
  std::map<std::string, std::set<size_t>> without_tensor;
  for (const size_t index : blocks) {
    if (!use.life_in(index)) without_tensor[use.name_of_use(index)].insert(index);
  }
  for (const auto& [name, own] : without_tensor)
    measure_pin(gpu, use, own, found.pins.emplace_back(SegmentPin{name, false}));
  std::ranges::stable_sort(found.pins, std::greater(), [](const SegmentPin& pin) {
    return std::pair(pin.pinned_bytes, pin.returns_bytes);
  });
  std::erase_if(found.pins, [&](const SegmentPin& pin) {
    return pin.pinned_bytes < all.pinned_bytes / kLeastShare;
  });
  found.pins.resize(std::min(found.pins.size(), most_pins));
  return found;
}

}  // namespace unpin
