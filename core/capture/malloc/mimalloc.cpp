#include "capture/malloc/mimalloc.h"

#include <optional>

namespace unpin::malloc {
namespace {

constexpr uint64_t kSliceSize = uint64_t{64} << 10U;
constexpr uint64_t kSlicesInSegment = kSegmentAlignment / kSliceSize;

// mi_segment_t, which ends in an mi_page_t for each slice.
constexpr uint64_t kSegmentSize = 32, kPagesInUse = 208, kSliceCount = 224, kInfoSlices = 232;
constexpr uint64_t kEntryCount = 248, kEntries = 264;

// mi_page_t
constexpr uint64_t kSlices = 0, kFlags = 8, kCapacity = 10, kFree = 16, kUsed = 24, kBlockSize = 28;
constexpr uint64_t kLocalFree = 32, kFreedByOthers = 40;
constexpr uint64_t kShortEntry = 80, kLongEntry = 96;

void mark_free(Memory& memory, MimallocPage& page, Address block) {
  for (; block >= page.first; block = memory.pointer(block)) {
    const uint64_t index = (raw(block) - raw(page.first)) / page.block_size;
    if (index >= page.is_free.size() || page.is_free[index]) return;
    page.is_free[index] = true;
  }
}

std::optional<MimallocPage> page_of(Memory& memory, View entry, AddressRange room) {
  const auto size = entry.get<uint32_t>(kBlockSize);
  const auto capacity = entry.get<uint16_t>(kCapacity);
  // Small blocks start a little way in, to spread them over the cache.
  const uint64_t lead = size <= 64 ? uint64_t{3} * size : size <= 512 ? size : 0;
  if (size < platform::kWord || entry.get<uint32_t>(kUsed) == 0 ||
      lead + uint64_t{size} * capacity > room.size())
    return std::nullopt;
  MimallocPage page{room.start + lead, size,
                    static_cast<MimallocPage::Heap>(entry.get<uint8_t>(kFlags) >> 3U & 3U),
                    std::vector<bool>(capacity)};
  for (const uint64_t list : {kFree, kLocalFree, kFreedByOthers})
    mark_free(memory, page, Address{entry.word(list) & ~uint64_t{3}});
  return page;
}

}  // namespace

MimallocSegment mimalloc_segment_at(Memory& memory, Address start) {
  const View header = raw(start) % kSegmentAlignment == 0 ? memory.view(start, kEntries) : View();
  const uint64_t slices = header.word(kSliceCount);
  const uint64_t entries = header.word(kEntryCount);
  if (header.word(kPagesInUse) == 0 || header.word(kInfoSlices) != 1 ||
      entries != std::min(slices, kSlicesInSegment) ||
      header.word(kSegmentSize) != slices * kSliceSize ||
      !memory.is_mapped(start, slices * kSliceSize))
    return {};
  // Entries are shorter in a build with the GIL, under PYTHONMALLOC=mimalloc. What follows a short
  // one is the next one's length, where the first long one has an unused link.
  const uint64_t entry_size =
      memory.get<uint32_t>(start + kEntries + kShortEntry) != 0 ? kShortEntry : kLongEntry;
  MimallocSegment segment{slices * kSliceSize, {}};
  for (uint64_t index = 1; index < entries;) {
    const View entry = memory.view(start + kEntries + index * entry_size, entry_size);
    const uint64_t length = std::max(entry.get<uint32_t>(kSlices), 1U);
    const Address first = start + index * kSliceSize;
    index = std::min(index + length, slices);
    if (auto page = page_of(memory, entry, {first, start + index * kSliceSize}))
      segment.pages.push_back(std::move(*page));
  }
  return segment;
}

}  // namespace unpin::malloc
