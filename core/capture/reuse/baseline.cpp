#include "capture/reuse/baseline.h"

#include "capture/native_search/python_blocks.h"
#include "capture/sampler/samples.h"
#include "capture/target/ranges.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin::reuse {
namespace {

std::vector<AddressRange> variables_in(Memory& memory, const malloc::HeapMap& heap) {
  std::vector<AddressRange> all = heap.other();
  for (const LoadedLibrary& library : heap.libraries())
    all.insert(all.end(), library.data.begin(), library.data.end());
  // The sampler's numbers are read, so a change in them is one in the snapshot.
  const std::vector<AddressRange> of_sampler = sampler::own_memory(memory);
  std::vector<AddressRange> rest;
  for (const AddressRange& range : united(std::move(all)))
    std::ranges::copy(parts_between(range, of_sampler), std::back_inserter(rest));
  return rest;
}

}  // namespace

Surroundings::Surroundings(const Residency& residency, const GpuState& gpu,
                           std::vector<Registers> threads)
    : resident{residency.swapped_bytes, residency.lazy_free_bytes},
      gpu(stored_bytes_of(gpu)),
      threads(std::move(threads)) {
  for (const ResidentMapping& mapping : residency.mappings) {
    const bool is_file = mapping.backing == ResidentMapping::Backing::File;
    const uint64_t own = is_file ? mapping.anonymous_bytes : mapping.resident_bytes;
    file_bytes += mapping.resident_bytes - own;
    if (own != 0)
      resident.insert(resident.end(), {raw(mapping.range.start), raw(mapping.range.end), own});
  }
}

bool Surroundings::are_like(const Surroundings& others) const {
  const auto stack = [](const Registers& thread) {
    return std::tuple(thread.thread, thread.stack_pointer, thread.values.size());
  };
  // The kernel maps and drops a few pages of files by itself.
  constexpr uint64_t kFileNoise = uint64_t{1} << 20U;
  const auto [fewer, more] = std::minmax(file_bytes, others.file_bytes);
  return resident == others.resident && more - fewer <= kFileNoise && gpu == others.gpu &&
         std::ranges::equal(threads, others.threads, {}, stack, stack);
}

std::optional<MemoryUses> MemoryUses::of(python::Walker& walker,
                                         const native_search::NativeMemory& native,
                                         std::vector<AddressRange> frame_chunks,
                                         IdRange<NodeId> roots) {
  const malloc::HeapMap& heap = *native.heap;
  if (!native.is_conclusive || heap.has_unknown_glibc() || !heap.unread_allocators().empty())
    return std::nullopt;
  MemoryUses uses{.chunks = heap.chunks(),
                  .python_arenas = heap.python_arenas(),
                  .variables = variables_in(walker.memory(), heap),
                  .frame_chunks = united(std::move(frame_chunks)),
                  .claims = walker.take_claims(),
                  .wanted = native.wanted,
                  .roots = roots};
  uses.is_decoded.reserve(uses.chunks.size());
  for (const malloc::Block chunk : uses.chunks)
    uses.is_decoded.push_back(native_search::is_accounted_for(walker, chunk));
  uses.heaps.reserve(heap.heaps().size());
  for (const malloc::Heap& each : heap.heaps()) uses.heaps.push_back(each.range);
  return uses;
}

uint32_t MemoryUses::chunk_at(Address address) const {
  const auto next = std::ranges::upper_bound(chunks, address, {}, &malloc::Block::start);
  const bool is_inside = next != chunks.begin() && address < next[-1].start + next[-1].size;
  return is_inside ? static_cast<uint32_t>(next - chunks.begin() - 1) : kNone;
}

bool MemoryUses::is_native(Address address) const {
  if (!covers(heaps, address)) return false;
  const uint32_t chunk = chunk_at(address);
  if (raw(address) > UINT32_MAX) return chunk == kNone || !is_decoded[chunk];
  // A program that is not position independent has its heap where counters and clocks fall too.
  constexpr uint64_t kLongestHeader = 3 * platform::kWord;
  return chunk != kNone && !is_decoded[chunk] && raw(address) % platform::kWord == 0 &&
         address <= chunks[chunk].start + kLongestHeader;
}

}  // namespace unpin::reuse
