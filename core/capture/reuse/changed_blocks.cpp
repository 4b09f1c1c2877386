#include "capture/reuse/changed_blocks.h"

#include "capture/host/unreachable_blocks.h"
#include "capture/malloc/pymalloc.h"
#include "capture/target/ranges.h"

namespace unpin::reuse {
namespace {

void add_word(std::vector<ChangedBlock>& blocks, malloc::Block block, Address word,
              bool is_pooled) {
  if (blocks.empty() || blocks.back().range.start != block.start)
    blocks.push_back({.range = {block.start, block.start + block.size}, .is_pooled = is_pooled});
  blocks.back().words.push_back(word);
}

}  // namespace

std::optional<ChangedWords> ChangedWords::sort(std::span<const Address> words,
                                               const Baseline& baseline, const Snapshot& snapshot,
                                               const Memory& memory) {
  const MemoryUses& uses = baseline.uses;
  const std::vector<AddressRange> dead =
      united(host::dead_stacks(memory, baseline.surroundings.threads));
  // The references in the state of a thread or an interpreter are always read again.
  absl::flat_hash_set<uint32_t> of_roots;
  for (const NodeId root : uses.roots) of_roots.insert(uses.chunk_at(snapshot.address[root]));
  ChangedWords sorted;
  for (const Address word : words) {
    if (covers(uses.frame_chunks, word)) continue;
    if (covers(uses.python_arenas, word)) {
      sorted.in_pools.push_back(word);
    } else if (covers(uses.variables, word)) {
      if (!covers(dead, word)) sorted.in_variables.push_back(word);
    } else {
      const uint32_t chunk = uses.chunk_at(word);
      if (chunk == kNone || (!uses.is_decoded[chunk] && !of_roots.contains(chunk)))
        return std::nullopt;
      (uses.is_decoded[chunk] ? sorted.in_chunks : sorted.in_variables).push_back(word);
    }
  }
  return sorted;
}

std::optional<ChangedBlocks> ChangedBlocks::of(const ChangedWords& words, const MemoryUses& uses,
                                               Memory& memory, uint64_t pool_size) {
  ChangedBlocks changed;
  std::optional<malloc::Pool> pool;
  Address pool_start{};
  for (const Address word : words.in_pools) {
    if (const Address start = word - raw(word) % pool_size; start != pool_start) {
      pool = malloc::pymalloc_pool_at(memory, pool_start = start, pool_size);
      if (pool) changed.pooled_bytes += uint64_t{pool->blocks_in_use} * pool->block_size;
    }
    if (!pool) return std::nullopt;
    const uint64_t index = (raw(word) - raw(pool->first)) / pool->block_size;
    if (index < pool->blocks &&
        !malloc::is_on_pymalloc_free_list(memory, *pool, (*pool)[index].start))
      add_word(changed.blocks, (*pool)[index], word, true);
  }
  for (const Address word : words.in_chunks)
    add_word(changed.blocks, uses.chunks[uses.chunk_at(word)], word, false);
  std::ranges::sort(changed.blocks, {}, [](const ChangedBlock& each) { return each.range.start; });
  return changed;
}

}  // namespace unpin::reuse
