#include "capture/sampler/births.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace unpin::sampler {
namespace {

/// The stack of the block that starts at `address`, or a header or an alignment before it.
StackId stack_of_block_at(std::span<const malloc::SampledBlock> samples, Address address) {
  constexpr uint64_t kLongestPrefix = 64;
  const auto next = std::ranges::upper_bound(samples, address, {}, &malloc::SampledBlock::start);
  if (next == samples.begin()) return StackId::None;
  const malloc::SampledBlock& block = *std::prev(next);
  const uint64_t offset = raw(address) - raw(block.start);
  const bool fits = offset < block.size && offset <= kLongestPrefix &&
                    block.kind != malloc::SampledBlock::Kind::Mapping;
  return fits ? block.stack : StackId::None;
}

bool runs_an_extension(const Snapshot& draft, StackId stack) {
  for (; stack != StackId::None && draft.stacks[stack].instruction != Address::Null;
       stack = draft.stacks[stack].caller) {
    const ScopeId scope = draft.stacks[stack].scope;
    if (scope != ScopeId::None && draft.scopes[scope].origin != Origin::Standard) return true;
  }
  return false;
}

}  // namespace

void record_births(std::span<const malloc::SampledBlock> samples, Snapshot& draft) {
  absl::flat_hash_map<NodeId, Address> buffers;
  for (const Buffer& buffer : draft.buffers) {
    if (draft.has(buffer.node, NodeFlag::Lost)) buffers[buffer.node] = buffer.data;
  }
  for (const NodeId node : draft.nodes()) {
    if (!draft.has(node, NodeFlag::Lost)) continue;
    StackId stack = stack_of_block_at(samples, draft.address[node]);
    if (const auto buffer = buffers.find(node); stack == StackId::None && buffer != buffers.end())
      stack = stack_of_block_at(samples, buffer->second);
    if (runs_an_extension(draft, stack)) draft.lost_counts.push_back({node, stack});
  }
}

void record_allocations(std::span<const malloc::SampledBlock> samples, Snapshot& draft) {
  for (const Buffer& buffer : draft.buffers) {
    StackId stack = stack_of_block_at(samples, buffer.data);
    while (stack != StackId::None && draft.stacks[stack].instruction != Address::Null)
      stack = draft.stacks[stack].caller;
    if (stack != StackId::None) draft.allocations.push_back({buffer.node, stack});
  }
}

}  // namespace unpin::sampler
