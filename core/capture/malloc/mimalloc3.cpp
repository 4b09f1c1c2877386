#include "capture/malloc/mimalloc3.h"

#include <absl/container/flat_hash_set.h>

#include <bit>

#include "capture/target/ranges.h"

namespace unpin::malloc::mimalloc3 {
namespace {

using platform::kWord;

constexpr uint64_t kArenaSlice = uint64_t{64} << 10U, kSubmapLength = 8192;

// mi_page_t. From 3.4 it has the distance to its first block, in words, in place of the address.
constexpr uint64_t kPageFree = 8, kPageUsed = 16, kPageCapacity = 18, kPageReserved = 20;
constexpr uint64_t kPageLocalFree = 24, kPageThreadFree = 32, kPageBlockSize = 40, kPageStart = 48;
constexpr uint64_t kPageSize = 120, kPageOrigin = 96, kNewPageOrigin = 88;

// mi_memid_t, the origin of some memory: a mapping's address and size, or an arena and its slices.
constexpr uint64_t kOriginSize = 8, kOriginSlice = 8, kOriginKind = 16;
constexpr uint32_t kFromSystem = 4;

// mi_arena_t. From 3.2 its index comes before its counts of slices.
constexpr uint64_t kArenaProcess = 24, kArenaSlices = 32, kSlicesInChunk = 512;

/// The root's first entry points at a submap that follows the root, and that is for address 0.
uint64_t root_size_at(Memory& memory, Address root) {
  constexpr uint64_t kSmallest = 4096, kLargest = uint64_t{4} << 20U;
  const uint64_t size = memory.word(root) - raw(root);
  const bool is_sound = std::has_single_bit(size) && size >= kSmallest && size <= kLargest &&
                        memory.is_mapped(root + size, kSubmapLength * kWord);
  return is_sound ? size : 0;
}

class PageMapReader {
 public:
  explicit PageMapReader(const Suspect& suspect) : suspect_(suspect), memory_(suspect.memory) {}

  std::optional<Inventory> read(AddressRange root) && {
    for (const StaticWord& clue : suspect_.clues) add_arena(clue.value);
    // Another table may start with the address of its own end.
    if (found_.managed.empty()) return std::nullopt;
    for (const StaticWord& clue : suspect_.clues) add_meta_pages(clue.value);
    found_.bookkeeping.push_back(root);
    for_each_entry(memory_, root,
                   [&](uint64_t index, uint64_t submap) { read_submap(index, Address{submap}); });
    return std::move(found_);
  }

 private:
  void add_arena(Address arena) {
    constexpr uint64_t kMostSlices = uint64_t{1} << 24U;
    if (raw(arena) % kArenaSlice != 0 ||
        !suspect_.library.range.contains(memory_.pointer(arena + kArenaProcess)))
      return;
    Address counts = arena + kArenaSlices;
    if (memory_.word(counts) < kSlicesInChunk) counts = counts + kWord;
    const uint64_t slices = memory_.word(counts), own = memory_.word(counts + kWord);
    if (slices % kSlicesInChunk != 0 || slices > kMostSlices || own == 0 || own >= slices) return;
    arenas_.insert(arena);
    found_.managed.push_back({arena, arena + slices * kArenaSlice});
    found_.bookkeeping.push_back({arena, arena + own * kArenaSlice});
  }

  /// Threads' heaps are in a list of single slices, each of which starts with a link and its
  /// origin.
  void add_meta_pages(Address page) {
    const auto is_meta_page = [&] {
      const Address origin = page + kWord, base = memory_.pointer(origin);
      if (memory_.get<uint32_t>(origin + kOriginKind) == kFromSystem) return base == page;
      return base + memory_.get<uint32_t>(origin + kOriginSlice) * kArenaSlice == page &&
             arenas_.contains(base);
    };
    for (; page != Address::Null && is_meta_page() && seen_.insert(page).second;
         page = memory_.pointer(page))
      found_.bookkeeping.push_back({page, page + kArenaSlice});
  }

  void read_submap(uint64_t submap_index, Address submap) {
    const AddressRange table{submap, submap + kSubmapLength * kWord};
    if (!memory_.is_mapped(submap, table.size()) || !seen_.insert(submap).second) return;
    found_.bookkeeping.push_back(table);
    if (submap_index == 0) return;
    for_each_entry(memory_, table, [&](uint64_t index, uint64_t page) {
      const Address slice{(submap_index * kSubmapLength + index) * kArenaSlice};
      if (seen_.insert(Address{page}).second) add_page(Address{page}, slice);
    });
  }

  void add_page(Address header, Address slice) {
    const View page = memory_.view(header, kPageSize);
    const AddressRange first_slice{slice, slice + kArenaSlice};
    const bool is_new = !first_slice.contains(page.pointer(kPageStart));
    const Address first =
        is_new ? header + page.get<uint32_t>(kPageStart) * kWord : page.pointer(kPageStart);
    const uint64_t block_size = page.word(kPageBlockSize);
    const auto capacity = page.get<uint16_t>(kPageCapacity);
    if (!first_slice.contains(first) || !memory_.is_mapped(first, 1) || block_size < kWord ||
        !memory_.architecture().fits_address_space(block_size) ||
        capacity > page.get<uint16_t>(kPageReserved))
      return found_.check(false);
    // Up to 3.2 the header is always before the blocks. Later it is mostly in a table of the arena.
    if (first_slice.contains(header)) found_.bookkeeping.push_back({header, first});
    const uint64_t origin = is_new ? kNewPageOrigin : kPageOrigin;
    if (page.get<uint32_t>(origin + kOriginKind) != kFromSystem) {
      if (!arenas_.contains(page.pointer(origin))) return found_.check(false);
    } else {
      const AddressRange mapping{page.pointer(origin),
                                 page.pointer(origin) + page.word(origin + kOriginSize)};
      if (mapping.contains(first)) found_.managed.push_back(mapping);
    }
    found_.add_if_large({first, first + block_size}, header + kPageBlockSize);
    if (!suspect_.wants_slabs) return;
    Slab& slab = found_.slabs.emplace_back(first, block_size, capacity);
    const uint64_t free = slab.mark_free_list(memory_, page.pointer(kPageFree)) +
                          slab.mark_free_list(memory_, page.pointer(kPageLocalFree));
    found_.check(capacity - free == page.get<uint16_t>(kPageUsed));
    // What other threads have freed counts as used until the owner collects it.
    slab.mark_free_list(memory_, Address{page.word(kPageThreadFree) & ~uint64_t{1}});
  }

  const Suspect& suspect_;
  Memory& memory_;
  absl::flat_hash_set<Address> arenas_;
  absl::flat_hash_set<Address> seen_;  // submaps, and pages of both kinds
  Inventory found_;
};

}  // namespace

std::optional<Inventory> read(const Suspect& suspect) {
  for (const StaticWord& clue : suspect.clues) {
    if (is_payload(suspect, clue.value)) continue;
    const uint64_t size = root_size_at(suspect.memory, clue.value);
    if (size == 0) continue;
    if (auto found = PageMapReader(suspect).read({clue.value, clue.value + size})) return found;
  }
  return std::nullopt;
}

}  // namespace unpin::malloc::mimalloc3
