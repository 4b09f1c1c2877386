#include "capture/native_search/unsearched.h"

#include "capture/native_search/python_blocks.h"
#include "capture/target/ranges.h"

namespace unpin::native_search {
namespace {

/// Python 3.9 has one cache of attribute names, in its library. Later each interpreter has its own.
std::vector<AddressRange> homes_of_name_cache(python::Walker& walker, const malloc::HeapMap& heap) {
  if (walker.layout().minor == 9) {
    const LoadedLibrary* library = heap.library_at(walker.python().runtime);
    return library == nullptr ? std::vector<AddressRange>() : library->data;
  }
  return interpreter_states(walker.heap());
}

uint64_t count_cached_names(python::Walker& walker, const malloc::HeapMap& heap) {
  const Snapshot& draft = walker.draft();
  uint64_t count = 0;
  for (const AddressRange& home : homes_of_name_cache(walker, heap)) {
    const View words = walker.memory().view(home.start, home.size());
    words.for_each_nonzero_word([&](uint64_t offset, uint64_t word) {
      const NodeId node = walker.known_node_at(Address{word});
      if (node == NodeId::None || draft.address[node] != Address{word} ||
          draft.shape(node) != Shape::Text || draft.has(node, NodeFlag::Root))
        return;
      // An entry is a version number, a name that it owns, and a value that it only borrows.
      const Address before = walker.memory().pointer(home.start + offset - platform::kWord);
      count += uint64_t{!walker.memory().is_mapped(before, 1)};
    });
  }
  return count;
}

uint64_t bytes_in_chunks(const python::Walker& walker, const malloc::HeapMap& heap,
                         std::span<const AddressRange> buffers) {
  uint64_t bytes = 0;
  auto buffer = buffers.begin();
  for (const malloc::Block& chunk : heap.chunks()) {
    while (buffer != buffers.end() && buffer->end <= chunk.start) ++buffer;
    // The padding around an aligned buffer differs each time that it is made.
    const bool has_buffer = buffer != buffers.end() && buffer->start < chunk.start + chunk.size;
    if (!has_buffer && !is_accounted_for(walker, chunk)) bytes += chunk.size;
  }
  return bytes;
}

uint64_t bytes_in_plain_mappings(Memory& memory, const malloc::HeapMap& heap) {
  std::vector<AddressRange> managed = heap.python_arenas();
  for (const malloc::Heap& each : heap.heaps()) managed.push_back(each.range);
  managed = united(std::move(managed));
  uint64_t bytes = 0;
  for (const Mapping& mapping : memory.mappings()) {
    if (!mapping.writable) continue;
    // The untouched rest of an arena looks like any other mapping, and shrinks as pools are made.
    const std::vector<AddressRange> used =
        mapping.file.empty() ? memory.touched_pages(mapping.range) : std::vector{mapping.range};
    for (const AddressRange& range : used) bytes += total_size(parts_between(range, managed));
  }
  return bytes;
}

}  // namespace

Unsearched total_unsearched(python::Walker& walker, const malloc::HeapMap& heap,
                            std::span<const AddressRange> buffers) {
  return {count_cached_names(walker, heap),
          bytes_in_chunks(walker, heap, buffers) + bytes_in_plain_mappings(walker.memory(), heap)};
}

}  // namespace unpin::native_search
