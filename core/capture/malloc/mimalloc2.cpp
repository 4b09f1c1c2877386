#include "capture/malloc/mimalloc2.h"

#include <absl/container/flat_hash_set.h>

#include <array>

#include "capture/malloc/mimalloc.h"
#include "capture/target/ranges.h"

namespace unpin::malloc::mimalloc2 {
namespace {

using platform::kWord;

constexpr uint64_t kSegmentSlice = uint64_t{64} << 10U;

// mi_page_queue_t: its first and last pages, and their block size.
constexpr uint64_t kQueueSize = 24, kQueueBlockSize = 16, kQueueCount = 75, kTellingQueue = 19;

/// mi_page_t, and the list of mi_heap_t on which other threads put the blocks of full pages.
struct PageLayout {
  uint64_t size, local_free, used, thread_free, heap, delayed_free;
};
constexpr PageLayout kShortPage{80, 32, 24, 40, 48, 2840}, kLongPage{96, 24, 32, 56, 64, 8};
constexpr uint64_t kCapacityOfPage = 10, kFreeOfPage = 16;
constexpr uint64_t kShortBlockSize = 28, kLongBlockSize = 40, kLongFirstBlock = 48;

/// mi_segment_t. Its count of pages comes just before its cookie, and its count of slices just
/// before that of the slices that it takes up itself.
struct SegmentLayout {
  uint64_t cookie, slices, entries, pages, most_entries;
};
constexpr std::array kSegmentLayouts{
    SegmentLayout{320, 328, 360, 368, 1024},  // 2.0.6
    SegmentLayout{216, 224, 248, 264, 512},   // 2.0.9 to 2.1.7
    SegmentLayout{224, 248, 272, 288, 512},   // 2.2 to 2.4
};

// The queues of free spans have the same shape and the same larger sizes.
bool are_page_queues(Memory& memory, Address queues) {
  constexpr std::array<uint64_t, 12> kFirstSizes{8, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112};
  for (size_t index = 0; index < kFirstSizes.size(); ++index) {
    if (memory.word(queues + index * kQueueSize + kQueueBlockSize) != kFirstSizes[index])
      return false;
  }
  return true;
}

class SegmentReader {
 public:
  SegmentReader(const Suspect& suspect, Address queues)
      : suspect_(suspect), memory_(suspect.memory), queues_(queues) {}

  std::optional<Inventory> read() && {
    for (const AddressRange& mapped : suspect_.anonymous) {
      for (Address start = round_up(mapped.start, kSegmentAlignment); start < mapped.end;)
        start = round_up(std::max(add_segment(start), start + 1), kSegmentAlignment);
    }
    if (suspect_.wants_slabs && found_.agreeing == 0 && has_pages()) return Inventory{};
    add_arenas();
    if (found_.managed.empty()) return std::nullopt;
    found_.sort_slabs();
    for (const Address list : delayed_lists_)
      found_.mark_free_list(memory_, memory_.pointer(list), UINT64_MAX);
    return std::move(found_);
  }

 private:
  bool has_pages() {
    for (uint64_t index = 0; index < kQueueCount; ++index) {
      if (memory_.word(queues_ + index * kQueueSize) != 0) return true;
    }
    return false;
  }

  /// A segment's cookie is its address, xored with a random word of the main heap. That tells
  /// which copy of mimalloc it belongs to.
  bool is_in_main_heap(uint64_t secret) {
    constexpr uint64_t kBefore = 1280, kAfter = 1856;
    for (Address at = queues_ - kBefore; at < queues_ + kAfter; at = at + kWord) {
      if (memory_.word(at) == secret) return true;
    }
    return false;
  }

  /// Returns the end of the segment at `start` if it has pages, and else `start`.
  Address add_segment(Address start) {
    if (is_payload(suspect_, start) || memory_.touched_pages(page_at(start)).empty()) return start;
    const View header = memory_.view(start, kGranule);
    for (const SegmentLayout& layout : kSegmentLayouts) {
      const uint64_t slices = header.word(layout.slices), own = header.word(layout.slices + kWord);
      if (own == 0 || own >= slices || slices > UINT32_MAX ||
          header.word(layout.entries) != std::min(slices, layout.most_entries) ||
          !is_in_main_heap(header.word(layout.cookie) ^ raw(start)))
        continue;
      const AddressRange segment{start, start + slices * kSegmentSlice};
      // A segment that was given back keeps its header, though others may have its far end by now.
      if (header.word(layout.cookie - kWord) == 0) {
        if (slices == layout.most_entries) found_.managed.push_back(segment);
        return start;
      }
      found_.managed.push_back(segment);
      found_.bookkeeping.push_back({start, start + own * kSegmentSlice});
      add_pages(segment, header, layout);
      return segment.end;
    }
    return start;
  }

  AddressRange page_at(Address start) const {
    return {start, start + memory_.architecture().page_size};
  }

  void add_pages(AddressRange segment, View header, const SegmentLayout& layout) {
    // The first header is that of the segment's own slices, and has their size as its block size.
    const uint64_t own = header.word(layout.slices + kWord);
    const bool is_short =
        header.get<uint32_t>(layout.pages + kShortBlockSize) == own * kSegmentSlice;
    const PageLayout& page_layout = is_short ? kShortPage : kLongPage;
    for (uint64_t index = own; index < header.word(layout.entries);) {
      const Address record = segment.start + layout.pages + index * page_layout.size;
      const View page = memory_.view(record, page_layout.size);
      const Address start = segment.start + index * kSegmentSlice;
      index += std::max(page.get<uint32_t>(0), 1U);
      const AddressRange room{start, std::min(segment.start + index * kSegmentSlice, segment.end)};
      uint64_t block_size =
          is_short ? page.get<uint32_t>(kShortBlockSize) : page.word(kLongBlockSize);
      // The first word of a header has its count of slices. A free span has no block size.
      if (block_size == 0 || block_size >= LargeRun::kSmallest) found_.add_if_large(room, record);
      if (block_size < kWord || !suspect_.wants_slabs) continue;
      if (is_short && block_size >= uint64_t{1} << 31U) block_size = room.size();
      const Address first = is_short ? start + lead_of(block_size, segment, header, layout)
                                     : page.pointer(kLongFirstBlock);
      if (room.contains(first)) {
        add_page(page, page_layout, {first, room.end}, block_size);
      } else {
        found_.check(false);
      }
    }
  }

  /// Small blocks start a little way into their page. A short header does not say how far.
  static uint64_t lead_of(uint64_t block_size, AddressRange segment, View header,
                          const SegmentLayout& layout) {
    constexpr uint64_t kStatedSize = 32;  // from 2.1.2
    if (header.word(kStatedSize) == segment.size())
      return block_size <= 64 ? 3 * block_size : block_size <= 512 ? block_size : 0;
    return block_size > 1024 ? 0 : &layout == kSegmentLayouts.data() ? 128 : 384;
  }

  void add_page(View page, const PageLayout& layout, AddressRange room, uint64_t block_size) {
    const auto capacity = page.get<uint16_t>(kCapacityOfPage);
    if (capacity > room.size() / block_size) return found_.check(false);
    Slab& slab = found_.slabs.emplace_back(room.start, block_size, capacity);
    const uint64_t free = slab.mark_free_list(memory_, page.pointer(kFreeOfPage)) +
                          slab.mark_free_list(memory_, page.pointer(layout.local_free));
    found_.check(capacity - free == page.get<uint16_t>(layout.used));
    // What other threads have freed counts as used until the owner collects it.
    slab.mark_free_list(memory_, Address{page.word(layout.thread_free) & ~uint64_t{3}});
    if (const Address heap = page.pointer(layout.heap); heap != Address::Null)
      delayed_lists_.insert(heap + layout.delayed_free);
  }

  /// From 2.1 segments come from arenas, which keep the pages of those that were given back.
  void add_arenas() {
    constexpr uint64_t kMapping = 8, kStart = 32, kSegments = 40, kBitmapWords = 48;
    for (const StaticWord& pointer : static_pointers(suspect_)) {
      const View arena = memory_.view(pointer.value, kBitmapWords + kWord);
      const Address start = arena.pointer(kStart);
      const uint64_t segments = arena.word(kSegments);
      if (start != Address::Null && raw(start) % kSegmentAlignment == 0 &&
          raw(start) - arena.word(kMapping) < kSegmentAlignment && segments - 1 < UINT16_MAX &&
          arena.word(kBitmapWords) == (segments + 63) / 64)
        found_.managed.push_back({start, start + segments * kSegmentAlignment});
    }
  }

  const Suspect& suspect_;
  Memory& memory_;
  Address queues_;
  absl::flat_hash_set<Address> delayed_lists_;
  Inventory found_;
};

}  // namespace

std::optional<Inventory> read(const Suspect& suspect) {
  for (const StaticWord& clue : suspect.clues) {
    const Address queues = clue.place - kQueueBlockSize - kTellingQueue * kQueueSize;
    if (!are_page_queues(suspect.memory, queues)) continue;
    if (exports(suspect.memory, suspect.library, "Py_Initialize")) break;
    return SegmentReader(suspect, queues).read();
  }
  return std::nullopt;
}

}  // namespace unpin::malloc::mimalloc2
