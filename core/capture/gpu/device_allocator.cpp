#include "capture/gpu/device_allocator.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <map>

#include "capture/cpp/containers.h"
#include "capture/gpu/tables.h"
#include "capture/malloc/glibc.h"

namespace unpin::gpu {
namespace {

using platform::kWord;

constexpr uint64_t kLargestAllocator = 4096, kLargestPrivatePool = 512;
constexpr uint64_t kSmallestBlock = 512, kSmallestPage = uint64_t{2} << 20U;

/// The first of the allocator's statistics, in their order.
struct Counters {
  uint64_t allocations = 0;
  uint64_t segments = 0;  // but for the expandable ones
  uint64_t active_blocks = 0;
  uint64_t allocated_bytes = 0;
  uint64_t reserved_bytes = 0;
  bool operator==(const Counters&) const = default;
};

// The statistics follow the lock, and in later releases a few other fields.
constexpr uint64_t kFirstCounterOffset = 40, kLastCounterOffset = 96;

/// Each statistic is kept for all pools, the small and the large, as {current, peak, two totals}.
std::optional<Counters> counters_at(Memory& memory, Address first) {
  constexpr uint64_t kStat = 4 * kWord;
  std::array<uint64_t, 6> current{};
  for (size_t index = 0; index < current.size(); ++index) {
    const View stats = memory.view(first + index * 3 * kStat, 3 * kStat);
    current[index] = stats.word(0);
    if (!stats || current[index] != stats.word(kStat) + stats.word(2 * kStat)) return std::nullopt;
  }
  return Counters{current[0], current[1], current[2], current[4], current[5]};
}

/// A `Block` starts {device, stream, the streams that use it}. Its other fields keep their order,
/// but later releases put more words before them.
class Block {
 public:
  static constexpr std::array<uint64_t, 3> kSizeOffsets{48, 56, 64};

  Block(Memory& memory, Address address, uint64_t size_offset)
      : fields_(memory.view(address, size_offset + 112)), size_(size_offset) {}

  uint64_t stream() const { return fields_.word(8); }
  uint64_t bytes() const { return fields_.word(size_); }
  Address pool() const { return fields_.pointer(size_ + 16); }
  Address data() const { return fields_.pointer(size_ + 24); }
  bool is_allocated() const { return fields_.get<uint8_t>(size_ + 32) != 0; }
  bool is_mapped() const { return fields_.get<uint8_t>(size_ + 33) != 0; }
  Address previous() const { return fields_.pointer(size_ + 40); }
  Address next() const { return fields_.pointer(size_ + 48); }
  Address context() const { return fields_.pointer(size_ + 72); }
  Address expandable_segment() const { return fields_.pointer(size_ + 104); }

  bool is_plausible(const Architecture& architecture) const {
    return bytes() != 0 && bytes() % kSmallestBlock == 0 &&
           architecture.fits_address_space(bytes()) && data() != Address::Null &&
           (fields_.get<uint16_t>(size_ + 32) & ~0x0101U) == 0;
  }

 private:
  View fields_;
  uint64_t size_;
};

/// What the allocator's containers point at. Not all of it is blocks.
struct Contents {
  struct PrivatePool {
    uint64_t id = 0;
    uint32_t tables = 0;  // a second one lists the pools whose graphs are gone
  };

  absl::flat_hash_set<Address> active;
  std::vector<Address> pointers;
  std::map<Address, PrivatePool> private_pools;
};

void add_free_lists(Memory& memory, Address object, uint64_t size, Contents& contents) {
  for (uint64_t offset = 0; offset < size; offset += kWord) {
    for (const Address value :
         tree_values(memory, object + offset).value_or(std::vector<Address>()))
      contents.pointers.push_back(memory.pointer(value));
  }
}

uint64_t extent_of(Memory& memory, Address object, uint64_t most) {
  return std::min(most, malloc::glibc::usable_size(memory, object).value_or(most));
}

Contents contents_of(Memory& memory, Address allocator, uint32_t device) {
  Contents contents;
  const uint64_t size = extent_of(memory, allocator, kLargestAllocator);
  add_free_lists(memory, allocator, size, contents);
  for (Address field = allocator; field < allocator + size; field = field + kWord) {
    if (const auto blocks = flat_table_values(memory, field, kWord)) {
      for (const Address value : *blocks) contents.active.insert(memory.pointer(value));
    }
    // These are {two halves of an id, the pool}.
    if (const auto pools = flat_table_values(memory, field, 3 * kWord)) {
      for (const Address value : *pools) {
        Contents::PrivatePool& pool = contents.private_pools[memory.pointer(value + 2 * kWord)];
        pool.id = memory.word(value) << 32U | memory.get<uint32_t>(value + kWord);
        ++pool.tables;
      }
    }
  }
  for (const auto& [address, pool] : contents.private_pools)
    add_free_lists(memory, address, extent_of(memory, address, kLargestPrivatePool), contents);
  contents.pointers.insert(contents.pointers.end(), contents.active.begin(), contents.active.end());
  std::erase_if(contents.pointers, [&](Address block) {
    return !memory.is_mapped(block, kWord) || memory.get<uint8_t>(block) != device;
  });
  return contents;
}

class Walk {
 public:
  Walk(Memory& memory, Address allocator, uint32_t device, const Contents& contents,
       uint64_t size_offset)
      : memory_(memory),
        allocator_(allocator),
        device_(device),
        contents_(contents),
        size_offset_(size_offset) {}

  /// False if a chain of blocks is broken.
  bool run() {
    return std::ranges::all_of(contents_.pointers, [&](Address address) {
      const Block block = block_at(address);
      const bool starts_chain =
          block.is_plausible(memory_.architecture()) && block.previous() == Address::Null;
      return !starts_chain || !started_.insert(address).second || add_chain(address);
    });
  }

  const Counters& counted() const { return counted_; }
  std::vector<Segment> take_segments() { return std::move(segments_); }

 private:
  Block block_at(Address address) { return {memory_, address, size_offset_}; }

  /// An `ExpandableSegment` has its address, and then the size of its pages.
  uint64_t page_bytes_of(const Block& first) {
    const View fields = memory_.view(first.expandable_segment(), 8 * kWord);
    for (uint64_t offset = 0; offset < fields.size(); offset += kWord) {
      if (fields.pointer(offset) != first.data()) continue;
      for (const uint64_t size : {fields.word(offset + kWord), fields.word(offset + 2 * kWord)}) {
        if (size != 0 && size % kSmallestPage == 0) return size;
      }
    }
    return 0;
  }

  PoolSegment describe(const Block& first) {
    PoolSegment segment{
        .stream = first.stream(), .page_bytes = page_bytes_of(first), .device = device_};
    // The pool of a block is a field of the nearest object before it.
    auto owner = contents_.private_pools.upper_bound(first.pool());
    if (owner == contents_.private_pools.begin()) return segment;
    --owner;
    if (owner->first < allocator_ && allocator_ <= first.pool()) return segment;
    if (raw(first.pool()) - raw(owner->first) >= kLargestPrivatePool) return segment;
    segment.pool = owner->second.id;
    segment.flags.set(SegmentFlag::Private).set(SegmentFlag::Kept, owner->second.tables == 1);
    return segment;
  }

  bool add_chain(Address address) {
    const PoolSegment common = describe(block_at(address));
    counted_.segments += uint64_t{common.page_bytes == 0};
    Address previous{};
    Address data = block_at(address).data();
    for (bool is_open = false; address != Address::Null;) {
      const Block block = block_at(address);
      if (!block.is_plausible(memory_.architecture()) || block.previous() != previous ||
          block.data() != data)
        return false;
      if (block.is_mapped() && !is_open) segments_.push_back({common});
      is_open = block.is_mapped();
      if (is_open) add_block(block, contents_.active.contains(address));
      data = data + block.bytes();
      previous = std::exchange(address, block.next());
    }
    return true;
  }

  void add_block(const Block& block, bool is_active) {
    Segment& segment = segments_.back();
    if (segment.blocks.empty()) segment.whole.address = block.data();
    segment.whole.bytes += block.bytes();
    segment.blocks.push_back({block.data(), block.bytes()});
    segment.blocks.back()
        .flags.set(BlockFlag::Allocated, block.is_allocated())
        .set(BlockFlag::AwaitsStreams, is_active && !block.is_allocated());
    if (block.is_allocated() && block.context() != Address::Null)
      segment.contexts[block.data()] = block.context();
    counted_.reserved_bytes += block.bytes();
    counted_.active_blocks += uint64_t{is_active};
    counted_.allocations += uint64_t{block.is_allocated()};
    counted_.allocated_bytes += block.is_allocated() ? block.bytes() : 0;
  }

  Memory& memory_;
  Address allocator_;
  uint32_t device_;
  const Contents& contents_;
  uint64_t size_offset_;
  absl::flat_hash_set<Address> started_;
  std::vector<Segment> segments_;
  Counters counted_;
};

}  // namespace

bool is_device_allocator(Memory& memory, Address address) {
  constexpr uint32_t kMutexKind = 16, kRecursive = 1;
  return memory.get<uint32_t>(address + kMutexKind) == kRecursive &&
         memory.is_mapped(address, kLargestPrivatePool);
}

bool is_locked(Memory& memory, Address allocator) { return memory.get<uint32_t>(allocator) != 0; }

std::optional<std::vector<Segment>> read_segments(Memory& memory, Address allocator,
                                                  uint32_t device) {
  const Contents contents = contents_of(memory, allocator, device);
  for (const uint64_t size_offset : Block::kSizeOffsets) {
    Walk walk(memory, allocator, device, contents, size_offset);
    // A walk that finds nothing would agree with any run of zeros.
    if (!walk.run() || (walk.counted() == Counters() && !contents.pointers.empty())) continue;
    for (uint64_t offset = kFirstCounterOffset;
         offset <= kLastCounterOffset + memory.architecture().longer_mutex; offset += kWord) {
      if (counters_at(memory, allocator + offset) == walk.counted()) return walk.take_segments();
    }
  }
  return std::nullopt;
}

}  // namespace unpin::gpu
