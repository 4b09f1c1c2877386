#include "capture/malloc/glibc_arenas.h"

#include <set>

#include "capture/target/loaded_image.h"
#include "capture/target/ranges.h"

namespace unpin::malloc::glibc {
namespace {

constexpr uint64_t kFastBinCount = 10;

/// The main arena has no exported symbol, but it is the one place in libc that points at the top.
Address main_arena(Memory& memory, const HeapMap& heap, Address top) {
  for (const LoadedLibrary& library : heap.libraries()) {
    const std::optional<LoadedImage> image = LoadedImage::at(memory, library.range.start);
    if (!image || image->find_symbol("gnu_get_libc_version") == Address::Null) continue;
    for (const AddressRange& data : library.data) {
      for (Address word = data.start; word < data.end; word = word + platform::kWord) {
        if (memory.pointer(word) != top) continue;
        for (const ArenaLayout& layout : kArenaLayouts) {
          if (fits_arena(memory, word - layout.top, layout)) return word - layout.top;
        }
      }
    }
  }
  return Address::Null;
}

void add_fast_bin(Memory& memory, const HeapMap& heap, Address chunk, uint64_t size,
                  std::vector<bool>& is_fast) {
  const auto index_of = [&](Address header) {
    const uint32_t index = heap.chunk_at(header + kChunkHeader);
    const bool fits = index != kNone && heap.chunks()[index].start == header + kChunkHeader &&
                      heap.chunks()[index].size + platform::kWord == size;
    return fits ? index : kNone;
  };
  for (uint32_t index = index_of(chunk); index != kNone && !is_fast[index];) {
    is_fast[index] = true;
    const Address link = heap.chunks()[index].start;
    // From 2.32 a link is disguised with its own address.
    index = index_of(Address{memory.word(link) ^ (raw(link) >> 12U)});
    if (index == kNone) index = index_of(memory.pointer(link));
  }
}

}  // namespace

std::vector<uint32_t> chunks_in_fast_bins(Memory& memory, const HeapMap& heap) {
  std::set<Address> arenas;
  for (const HeapReader::Extent& extent : heap.glibc_heaps())
    arenas.insert(extent.arena != Address::Null ? extent.arena
                                                : main_arena(memory, heap, extent.top));
  std::vector<bool> is_fast(heap.chunks().size());
  for (const Address arena : arenas) {
    const ArenaLayout* layout = layout_of_arena(memory, arena);
    if (layout == nullptr || layout->fast_bins == 0) continue;
    for (uint64_t bin = 0; bin < kFastBinCount; ++bin) {
      add_fast_bin(memory, heap, memory.pointer(arena + layout->fast_bins + bin * platform::kWord),
                   kSmallestChunk + bin * kChunkHeader, is_fast);
    }
  }
  std::vector<uint32_t> chunks;
  for (uint32_t index = 0; index < is_fast.size(); ++index) {
    if (is_fast[index]) chunks.push_back(index);
  }
  return chunks;
}

// mtrim merges the fast bins, drops the whole pages of each free chunk past its links, and shrinks
// the top of the main arena alone.
std::vector<AddressRange> pages_to_trim(const Architecture& architecture, const HeapMap& heap,
                                        std::span<const uint32_t> fast) {
  constexpr uint64_t kLinks = 48;
  std::vector<AddressRange> free = heap.binned_chunks();
  for (const uint32_t index : fast) {
    const auto [start, size] = heap.chunks()[index];
    free.push_back({start - kChunkHeader, start + size - platform::kWord});
  }
  std::set<Address> kept_tops;
  for (const HeapReader::Extent& extent : heap.glibc_heaps()) {
    free.push_back({extent.top, extent.end});
    if (extent.arena != Address::Null) kept_tops.insert(extent.end);
  }
  std::vector<AddressRange> pages;
  for (const AddressRange& chunk : united(std::move(free))) {
    const AddressRange inside{architecture.round_up_to_page(chunk.start + kLinks),
                              architecture.page_of(chunk.end)};
    if (inside.start < inside.end && !kept_tops.contains(chunk.end)) pages.push_back(inside);
  }
  return pages;
}

}  // namespace unpin::malloc::glibc
