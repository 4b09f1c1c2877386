#include "capture/malloc/jemalloc.h"

#include <absl/container/flat_hash_set.h>

#include "capture/target/ranges.h"

namespace unpin::malloc::jemalloc {
namespace {

using platform::kWord;

constexpr uint64_t kExtentPage = 4096;

// base_block_t: its size, the block before it, and an extent for the part not yet handed out.
constexpr uint64_t kOlderBase = 8, kBaseRest = 24, kBaseRestSize = 32;

// rtree_leaf_elm_t: the size class in the top 16 bits, the extent, and in bit 0 "is a slab". From
// 5.3 it also has the extent's state, which is 0 while that is in use.
constexpr uint64_t kLeafEntries = uint64_t{1} << 18U, kExtentOfEntry = 0xFFFF'FFFF'FFC0;
constexpr uint64_t kStateOfEntry = 0x1C;
constexpr uint64_t kClassCount = 232;  // which is also the class of a free extent

// edata_t, or extent_t before 5.3. A set bit of the bitmap is a free block.
constexpr uint64_t kExtentAddress = 8, kExtentSize = 16, kSlabBitmap = 64, kMostInSlab = 512;

// cache_bin_t, and how far into a thread's state (tsd_t) its parts may lie.
constexpr uint64_t kBinSize = 24, kLastBin = 8192, kLastLink = 2048;

/// 8, 16, 32, 48, 64, and then four to each doubling.
uint64_t size_of_class(uint64_t index) {
  if (index <= 4) return index == 0 ? 8 : 16 * index;
  return (uint64_t{16} << (index - 5) / 4) * (5 + (index - 5) % 4);
}

/// 0 unless a base block starts at `block`.
uint64_t base_block_size(Memory& memory, Address block) {
  if (raw(block) % kBaseAlignment != 0) return 0;
  const uint64_t size = memory.word(block), rest = memory.word(block + kBaseRestSize);
  const bool is_sound = size % kBaseAlignment == 0 && rest < size &&
                        memory.pointer(block + kBaseRest) + rest == block + size &&
                        memory.is_mapped(block, size);
  return is_sound ? size : 0;
}

/// An entry may keep the class that its extent had while it was in use. Before 5.3 only the extent
/// says that it is free, by a state in bits 16 and 17 and the class after that.
bool is_free_extent(View extent, uint64_t entry) {
  const uint64_t flags = extent.word(0);
  return (entry & kStateOfEntry) != 0 ||
         ((flags >> 16U & 3U) != 0 && (flags >> 18U & 0xFFU) == kClassCount);
}

Address base_block_of(Address address) { return address - raw(address) % kBaseAlignment; }

class ExtentReader {
 public:
  explicit ExtentReader(const Suspect& suspect)
      : memory_(suspect.memory),
        wants_slabs_(suspect.wants_slabs),
        pointers_(static_pointers(suspect)) {}

  Inventory read() && {
    find_bases();
    for (const StaticWord& pointer : pointers_) {
      const Base* base = holding(bases_, pointer.value);
      if (base != nullptr && raw(base->range.end) - raw(pointer.value) >= kLeafEntries * kWord)
        read_leaf(pointer.value);
    }
    if (!wants_slabs_) return std::move(found_);
    found_.sort_slabs();
    for (const StaticWord& pointer : pointers_) {
      if (is_thread_state(pointer.value)) read_threads(pointer.value);
    }
    return std::move(found_);
  }

 private:
  struct Base {
    AddressRange range;
  };

  /// An arena lies in the oldest block of its own base, just after the head of the list of them.
  void find_bases() {
    constexpr uint64_t kHeadWithin = 1024, kArenaWithin = uint64_t{64} << 10U;
    absl::flat_hash_set<Address> seen;
    for (const StaticWord& pointer : pointers_) {
      const Address oldest = base_block_of(pointer.value);
      if (pointer.value > oldest + kArenaWithin || seen.contains(oldest) ||
          base_block_size(memory_, oldest) == 0)
        continue;
      add_bases(oldest, seen);
      for (uint64_t offset = 0; offset < kHeadWithin; offset += kWord)
        add_bases(memory_.pointer(oldest + offset), seen);
    }
    std::ranges::sort(bases_, {}, [](const Base& base) { return base.range.start; });
  }

  void add_bases(Address block, absl::flat_hash_set<Address>& seen) {
    for (; base_block_size(memory_, block) != 0 && seen.insert(block).second;
         block = memory_.pointer(block + kOlderBase)) {
      bases_.push_back({{block, block + base_block_size(memory_, block)}});
      found_.bookkeeping.push_back(bases_.back().range);
    }
  }

  /// An entry counts only if its extent starts at the very page that the entry is for, so a table
  /// that is no leaf yields nothing.
  void read_leaf(Address leaf) {
    if (!tried_.insert(leaf).second) return;
    const size_t known = found_.managed.size();
    for_each_entry(
        memory_, {leaf, leaf + kLeafEntries * kWord}, [&](uint64_t page, uint64_t entry) {
          const Address extent{entry & kExtentOfEntry};
          if (holding(bases_, extent) != nullptr &&
              memory_.word(extent + kExtentAddress) / kExtentPage % kLeafEntries == page &&
              tried_.insert(extent).second)
            add_extent(extent, entry);
        });
    if (found_.managed.size() != known) leaves_.push_back(leaf);
  }

  void add_extent(Address record, uint64_t entry) {
    const View extent = memory_.view(record, kSlabBitmap + kMostInSlab / 8);
    // A large block starts at a random place in its first page.
    const Address first = extent.pointer(kExtentAddress), start = first - raw(first) % kExtentPage;
    const uint64_t size = extent.word(kExtentSize) / kExtentPage * kExtentPage;
    const uint64_t size_class = entry >> 48U;
    if (size == 0 || size_class > kClassCount || !memory_.architecture().fits_address_space(size))
      return;
    found_.managed.push_back({start, start + size});
    found_.add_if_large({start, start + size}, record + kExtentSize);
    if (!wants_slabs_ || size_class == kClassCount || is_free_extent(extent, entry)) return;
    if ((entry & 1U) != 0) return add_slab(extent, {start, start + size}, size_class);
    // From 5.3.1 a large block may be smaller than its class.
    const uint64_t room = (size - (raw(first) - raw(start))) / kExtentPage * kExtentPage;
    if (room != 0) found_.slabs.emplace_back(first, std::min(size_of_class(size_class), room), 1);
  }

  void add_slab(View extent, AddressRange range, uint64_t size_class) {
    const uint64_t block_size = size_of_class(size_class), blocks = range.size() / block_size;
    if (blocks > kMostInSlab || range.size() % block_size != 0) return found_.check(false);
    Slab& slab = found_.slabs.emplace_back(range.start, block_size, blocks);
    uint64_t free = 0;
    for (uint64_t index = 0; index < blocks; ++index) {
      if ((extent.word(kSlabBitmap + index / 64 * kWord) >> index % 64 & 1U) == 0) continue;
      slab.is_free[index] = true;
      ++free;
    }
    // The extent's flags end in its class and its count of free blocks, two bits lower before 5.3.
    const auto states = [&](unsigned shift) {
      return (extent.word(0) >> shift & 0x3FFFFU) == (free << 8U | size_class);
    };
    found_.check(states(20) || states(18));
  }

  /// A thread remembers the leaves that it has used.
  bool is_thread_state(Address state) {
    constexpr uint64_t kLeavesWithin = 1024;
    if (holding(bases_, state) != nullptr) return false;
    const View words = memory_.view(state, kLeavesWithin);
    for (uint64_t offset = 0; offset < words.size(); offset += kWord) {
      if (std::ranges::find(leaves_, words.pointer(offset)) != leaves_.end()) return true;
    }
    return false;
  }

  /// `tsd_nominal_tsds` is a ring of the threads' states. The arenas list the caches too, but only
  /// in a build with statistics.
  void read_threads(Address first) {
    const auto is_linked = [&](Address state, uint64_t link) {
      return memory_.pointer(memory_.pointer(state + link) + link + kWord) == state;
    };
    uint64_t link = 0;
    while (link < kLastLink && !is_linked(first, link)) link += kWord;
    if (link == kLastLink) return;
    for (Address state = first; is_linked(state, link) && tried_.insert(state).second;
         state = memory_.pointer(state + link)) {
      for (Address bin = state; bin < state + kLastLink; bin = bin + kWord) {
        if (read_cache(bin) || read_old_cache(bin)) break;
      }
    }
  }

  /// From 5.3 a bin has the top of its stack, and the low 16 bits of both of the stack's ends. The
  /// stacks are adjacent, and a marker precedes the first.
  bool read_cache(Address bin) {
    constexpr uint64_t kMarker = 0x7A7A'7A7A'7A7A'7A7A, kFullEnd = 18, kEmptyEnd = 20;
    constexpr uint64_t kArenaOfCache = 40;  // in tcache_slow_t, whose address precedes the bins
    const auto top = [&] { return memory_.pointer(bin); };
    const auto from_top = [&](uint64_t end) {
      return static_cast<uint16_t>(memory_.get<uint16_t>(bin + end) - raw(top()));
    };
    const auto bottom = [&] { return top() - static_cast<uint16_t>(-from_top(kFullEnd)); };
    const Address start = bottom();
    if (!is_ours(start) || memory_.word(start - kWord) != kMarker) return false;
    const Address arena = memory_.pointer(bin - kWord) + kArenaOfCache;
    if (!has_arena({arena, arena + kWord})) return true;
    Address end = start;
    for (const Address last = bin + kLastBin; bin < last && bottom() == end; bin = bin + kBinSize) {
      end = top() + from_top(kEmptyEnd);
      mark_cached({top(), end});
    }
    add_cache_stacks(start);
    return true;
  }

  /// Before 5.3 a bin has a count and the end of its stack. The bins of large classes lie apart.
  bool read_old_cache(Address first) {
    constexpr uint64_t kCount = 4, kEnd = 16, kMostCached = 200, kStack = kMostCached * kWord;
    constexpr uint64_t kSmallBins = 36 * kBinSize, kArenaWithin = 128;
    const Address start = memory_.pointer(first + kEnd) - kStack;
    const Slab* slab = holding(found_.slabs, start);
    if (slab == nullptr || (raw(start) - raw(slab->range.start)) % slab->block_size != 0 ||
        memory_.pointer(first + kBinSize + kEnd) != start + 2 * kStack)
      return false;
    if (!has_arena({first + kSmallBins, first + kSmallBins + kArenaWithin})) return true;
    Address previous = start;
    for (Address bin = first; bin < first + kLastBin; bin = bin + kWord) {
      const Address end = memory_.pointer(bin + kEnd);
      const uint64_t bytes = memory_.get<uint32_t>(bin + kCount) * kWord;
      if (end <= previous || end > previous + kStack || end - bytes < previous) continue;
      mark_cached({end - bytes, end});
      previous = end;
    }
    add_cache_stacks(start);
    return true;
  }

  /// A mutex remembers its last owner, which may be a thread that has ended and left its arena.
  bool has_arena(AddressRange fields) {
    for (Address field = fields.start; field < fields.end; field = field + kWord) {
      if (holding(bases_, memory_.pointer(field)) != nullptr) return true;
    }
    return false;
  }

  bool is_ours(Address address) const {
    return holding(bases_, address) != nullptr || holding(found_.slabs, address) != nullptr;
  }

  void mark_cached(AddressRange stack) {
    for (Address entry = stack.start; entry < stack.end; entry = entry + kWord)
      found_.mark_free(memory_.pointer(entry));
  }

  /// Up to 5.3.0 the stacks are an ordinary block, which is full of stale pointers.
  void add_cache_stacks(Address inside) {
    const Slab* slab = holding(found_.slabs, inside);
    if (slab == nullptr) return;
    const Address start = inside - (raw(inside) - raw(slab->range.start)) % slab->block_size;
    found_.bookkeeping.push_back({start, start + slab->block_size});
  }

  Memory& memory_;
  bool wants_slabs_;
  std::vector<StaticWord> pointers_;
  std::vector<Base> bases_;
  std::vector<Address> leaves_;
  absl::flat_hash_set<Address> tried_;  // as leaves, extents or threads' states
  Inventory found_;
};

}  // namespace

std::optional<Inventory> read(const Suspect& suspect) {
  const bool has_base = std::ranges::any_of(suspect.clues, [&](StaticWord clue) {
    return !is_payload(suspect, clue.value) &&
           base_block_size(suspect.memory, base_block_of(clue.value)) != 0;
  });
  return has_base ? std::optional(ExtentReader(suspect).read()) : std::nullopt;
}

}  // namespace unpin::malloc::jemalloc
