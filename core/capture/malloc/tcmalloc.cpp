#include "capture/malloc/tcmalloc.h"

#include <absl/container/flat_hash_set.h>

#include "capture/target/ranges.h"

namespace unpin::malloc::tcmalloc {
namespace {

using platform::kWord;

constexpr uint64_t kSpanPage = 8192, kMostClasses = 128;

// TCMalloc_PageMap2
constexpr uint64_t kRootLength = uint64_t{1} << 17U, kLeafLength = uint64_t{1} << 18U;

// Span. Its location is 0 while it is in use.
constexpr uint64_t kSpanSize = 48, kSpanLength = 8, kNextSpan = 16, kSpanObjects = 32;
constexpr uint64_t kSpanRefcount = 40, kSpanClass = 42, kSpanLocation = 43;

// CentralFreeList. Each of its slots has both ends of a list of free blocks.
constexpr uint64_t kCentralSize = 1216, kCentralClass = 8, kFullSpans = 16, kPartSpans = 64;
constexpr uint64_t kSlots = 128, kSlotCount = 64, kUsedSlots = 1152;

// ThreadCache::FreeList, of which a ThreadCache starts with one for each class.
constexpr uint64_t kListSize = 32, kListLength = 8, kListBlockSize = 24;

bool are_central_lists(Memory& memory, Address first) {
  for (uint64_t index = kTellingClass; index != 0; --index) {
    if (memory.word(first + index * kCentralSize + kCentralClass) != index) return false;
  }
  return true;
}

class SpanReader {
 public:
  SpanReader(const Suspect& suspect, Address central_lists)
      : memory_(suspect.memory),
        anonymous_(suspect.anonymous),
        wants_slabs_(suspect.wants_slabs),
        central_lists_(central_lists),
        pointers_(static_pointers(suspect)) {}

  Inventory read() && {
    find_thread_caches();
    root_ = find_root();
    if (caches_.empty() || root_ == Address::Null) return {};
    block_sizes_ = block_sizes_in(caches_.front());
    for_each_entry(memory_, {root_, root_ + kRootLength * kWord},
                   [&](uint64_t index, uint64_t leaf) { read_leaf(index, Address{leaf}); });
    for (uint64_t index = 1; index < block_sizes_.size(); ++index) mark_cached(index);
    // The slots that are not in use still point at the blocks that they once had.
    found_.variables.push_back(
        {central_lists_, central_lists_ + block_sizes_.size() * kCentralSize});
    add_metadata_chunks();
    return std::move(found_);
  }

 private:
  /// By class, of which the first is unused.
  std::vector<uint64_t> block_sizes_in(Address cache) {
    std::vector<uint64_t> sizes{0};
    while (sizes.size() < kMostClasses) {
      const uint64_t size =
          memory_.get<uint32_t>(cache + sizes.size() * kListSize + kListBlockSize);
      if (size <= sizes.back() || size % kWord != 0) break;
      sizes.push_back(size);
    }
    return sizes;
  }

  /// One variable points at the newest, and links after each one's lists at its neighbours.
  void find_thread_caches() {
    constexpr uint64_t kFirstLink = 96 * kListSize, kCacheSize = kMostClasses * kListSize + 64;
    absl::flat_hash_set<Address> seen;
    const auto add = [&](Address cache) {
      if (memory_.get<uint32_t>(cache + kListSize + kListBlockSize) == kWord &&
          block_sizes_in(cache).size() > kTellingClass && seen.insert(cache).second)
        caches_.push_back(cache);
    };
    for (const StaticWord& pointer : pointers_) add(pointer.value);
    for (size_t done = 0; done < caches_.size();) {
      const Address cache = caches_[done++];
      records_.push_back({cache, cache + kCacheSize});
      for (uint64_t offset = kFirstLink; offset < kCacheSize; offset += kWord)
        add(memory_.pointer(cache + offset));
    }
  }

  /// The root has the leaf that leads from a known span's page back to that span.
  Address find_root() {
    for (uint64_t index = 1; index <= kTellingClass; ++index) {
      for (const uint64_t ring : {kFullSpans, kPartSpans}) {
        const Address span = memory_.pointer(central_list(index) + ring + kNextSpan);
        const uint64_t page = memory_.word(span);
        if (page == 0) continue;
        const auto leaf = std::ranges::find_if(pointers_, [&](StaticWord pointer) {
          return memory_.pointer(pointer.value + page % kLeafLength * kWord) == span;
        });
        if (leaf != pointers_.end()) return leaf->place - page / kLeafLength * kWord;
      }
    }
    return Address::Null;
  }

  Address central_list(uint64_t index) const { return central_lists_ + index * kCentralSize; }

  Address span_of(uint64_t page) {
    const Address leaf = memory_.pointer(root_ + page / kLeafLength * kWord);
    return memory_.pointer(leaf + page % kLeafLength * kWord);
  }

  /// Only the entries of a span's first and last pages are kept up to date.
  void read_leaf(uint64_t leaf_index, Address leaf) {
    const AddressRange table{leaf, leaf + kLeafLength * kWord};
    if (!memory_.is_mapped(leaf, table.size()) || !leaves_.insert(leaf).second) return;
    records_.push_back(table);
    for_each_entry(memory_, table, [&](uint64_t index, uint64_t entry) {
      const uint64_t page = leaf_index * kLeafLength + index;
      if (page < next_page_) return;
      const View span = memory_.view(Address{entry}, kSpanSize);
      const uint64_t length = span.word(kSpanLength);
      if (span.word(0) != page || length == 0 || length > kRootLength * kLeafLength - page ||
          span_of(page + length - 1) != Address{entry})
        return;
      next_page_ = page + length;
      records_.push_back({Address{entry}, Address{entry} + kSpanSize});
      const AddressRange range{Address{page * kSpanPage}, Address{next_page_ * kSpanPage}};
      found_.add_if_large(range, Address{entry} + kSpanLength);
      add_span(span, range);
    });
  }

  void add_span(View span, AddressRange range) {
    found_.managed.push_back(range);
    if (!wants_slabs_ || (span.get<uint8_t>(kSpanLocation) & 3U) != 0) return;
    const auto size_class = span.get<uint8_t>(kSpanClass);
    if (size_class >= block_sizes_.size()) return found_.check(false);
    const uint64_t block_size = size_class == 0 ? range.size() : block_sizes_[size_class];
    const uint64_t blocks = range.size() / block_size;
    if (blocks > UINT16_MAX) return found_.check(false);
    Slab& slab = found_.slabs.emplace_back(range.start, block_size, blocks);
    if (size_class == 0) return;
    const uint64_t free = slab.mark_free_list(memory_, span.pointer(kSpanObjects));
    found_.check(blocks - free == span.get<uint16_t>(kSpanRefcount));
  }

  void mark_cached(uint64_t size_class) {
    for (const Address cache : caches_) {
      const Address list = cache + size_class * kListSize;
      found_.mark_free_list(memory_, memory_.pointer(list),
                            memory_.get<uint32_t>(list + kListLength));
    }
    const Address central = central_list(size_class);
    const uint64_t used = memory_.get<uint32_t>(central + kUsedSlots);
    for (uint64_t slot = 0; slot < std::min(used, kSlotCount); ++slot) {
      const Address ends = central + kSlots + slot * 2 * kWord;
      const Address tail = memory_.pointer(ends + kWord);
      for (Address block = memory_.pointer(ends); found_.mark_free(block) && block != tail;)
        block = memory_.pointer(block);
    }
  }

  /// Records are cut from chunks of 8 MiB, of which there is no list. They come from the same
  /// source as the spans, so a gap among those that has records and such a size consists of them.
  void add_metadata_chunks() {
    constexpr uint64_t kChunk = uint64_t{8} << 20U;
    std::ranges::sort(records_, {}, &AddressRange::start);
    const std::vector<AddressRange> spans = joined(found_.managed);
    for (const AddressRange& mapped : anonymous_) {
      for (const AddressRange& gap : parts_between(mapped, spans)) {
        const auto record = std::ranges::lower_bound(records_, gap.start, {}, &AddressRange::start);
        if (record != records_.end() && gap.contains(record->start) && gap.size() >= kChunk &&
            gap.size() % kChunk <= 2 * kSpanPage)
          found_.bookkeeping.push_back(gap);
      }
    }
    for (const AddressRange& record : records_)
      found_.bookkeeping.push_back({granule_of(record.start), round_up(record.end, kGranule)});
  }

  Memory& memory_;
  std::span<const AddressRange> anonymous_;
  bool wants_slabs_;
  Address central_lists_;
  std::vector<StaticWord> pointers_;
  Address root_{};
  std::vector<Address> caches_;
  std::vector<uint64_t> block_sizes_;
  absl::flat_hash_set<Address> leaves_;
  std::vector<AddressRange> records_;  // spans, leaves and thread caches
  uint64_t next_page_ = 0;
  Inventory found_;
};

}  // namespace

std::optional<Inventory> read(const Suspect& suspect) {
  for (const StaticWord& clue : suspect.clues) {
    const Address first = clue.place - kCentralClass - kTellingClass * kCentralSize;
    if (suspect.library.range.contains(first) && are_central_lists(suspect.memory, first))
      return SpanReader(suspect, first).read();
  }
  return std::nullopt;
}

}  // namespace unpin::malloc::tcmalloc
