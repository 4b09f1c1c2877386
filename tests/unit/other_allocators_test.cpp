#include <gmock/gmock.h>

#include "capture/malloc/heap_map.h"
#include "fake_process.h"

namespace unpin::testing {
namespace {

/// A library with mimalloc 3 in it: one arena, and the tree that leads to its pages.
class FakeMimalloc {
 public:
  enum class Version : uint8_t { WithAddress, WithDistance };  // of a page's first block

  static constexpr Address kLibrary{0x5600'0000'0000}, kRoot{0x7000'0000'0000};
  static constexpr Address kArena{0x4000'0000};
  static constexpr uint64_t kSlice = 65536, kSlices = 512, kRootSize = 4096;
  static constexpr uint64_t kFree = 8, kLocalFree = 24, kThreadFree = 32;

  explicit FakeMimalloc(Version version) : version_(version) {
    process.map_library(kLibrary, kPageSize, "/lib/libarrow.so");
    process.map(kArena, kSlices * kSlice);
    process.map(kRoot, kRootSize + 2 * kSlice);
    process.put_words(kLibrary + 256, {raw(kRoot), raw(kArena)});
    process.put_words(kRoot, {raw(kRoot) + kRootSize, 0, raw(kSubmap)});
    process.put_words(kArena + 24, {raw(kLibrary) + 512, 0, kSlices, 1});
  }

  /// Returns its first block.
  Address add_page(uint64_t block_size, uint16_t capacity, uint16_t used) {
    const Address first = kArena + ++pages_ * kSlice;
    const Address header = header_of(first);
    process.put(kSubmap + pages_ * 8, header);
    process.put(header + 16, std::array<uint16_t, 3>{used, capacity, capacity});
    const bool has_address = version_ == Version::WithAddress;
    process.put_words(header + 40,
                      {block_size, has_address ? raw(first) : (raw(first) - raw(header)) / 8});
    process.put(header + (has_address ? 96 : 88), kArena);
    return first;
  }

  /// Makes a list of `blocks`, which are of one page.
  void link(uint64_t list, std::initializer_list<Address> blocks) {
    Address place = header_of(*blocks.begin()) + list;
    for (const Address block : blocks) process.put(std::exchange(place, block), block);
  }

  const malloc::HeapMap& map() {
    memory_.emplace(process, *process.mappings());
    return map_.emplace(*memory_, 16384, std::vector<AddressRange>(), progress_);
  }

  FakeProcess process;

 private:
  static constexpr Address kSubmap = kRoot + kRootSize + kSlice;

  static Address header_of(Address block) {
    return kArena + 1024 + (raw(block) - raw(kArena)) / kSlice * 128;
  }

  Version version_;
  uint64_t pages_ = 0;
  Progress progress_;
  std::optional<Memory> memory_;
  std::optional<malloc::HeapMap> map_;
};

std::vector<Address> chunk_starts(const malloc::HeapMap& map) {
  std::vector<Address> starts;
  starts.reserve(map.chunks().size());
  for (const malloc::Block& block : map.chunks()) starts.push_back(block.start);
  return starts;
}

TEST(OtherAllocators, NoBlockOnAnyFreeListIsInUse) {
  for (const auto version :
       {FakeMimalloc::Version::WithAddress, FakeMimalloc::Version::WithDistance}) {
    FakeMimalloc heap(version);
    const Address first = heap.add_page(64, 6, 3);
    heap.link(FakeMimalloc::kFree, {first + 320, first});
    heap.link(FakeMimalloc::kLocalFree, {first + 128});
    heap.link(FakeMimalloc::kThreadFree, {first + 192});
    EXPECT_THAT(chunk_starts(heap.map()), ::testing::ElementsAre(first + 64, first + 256));
  }
}

TEST(OtherAllocators, BookkeepingIsNeitherBlocksNorOtherMemory) {
  FakeMimalloc heap(FakeMimalloc::Version::WithDistance);
  const Address first = heap.add_page(64, 1, 1);
  const malloc::HeapMap& map = heap.map();
  std::vector<std::pair<Address, malloc::Heap::Role>> parts;
  for (const malloc::Heap& part : map.heaps()) {
    EXPECT_EQ(part.allocator, Allocator::Mimalloc);
    EXPECT_EQ(part.library, FakeMimalloc::kLibrary);
    parts.emplace_back(part.range.start, part.role);
  }
  using enum malloc::Heap::Role;
  EXPECT_THAT(parts, ::testing::ElementsAre(std::pair(FakeMimalloc::kArena, Bookkeeping),
                                            std::pair(first, Blocks),
                                            std::pair(FakeMimalloc::kRoot, Bookkeeping)));
  EXPECT_THAT(map.other(), ::testing::IsEmpty());
}

TEST(OtherAllocators, EveryByteOfTheSmallestBlocksLeadsToItsOwn) {
  FakeMimalloc heap(FakeMimalloc::Version::WithDistance);
  const Address first = heap.add_page(8, 1100, 1097);
  heap.link(FakeMimalloc::kFree, {first + 8, first + 32, first + 4096});
  const malloc::HeapMap& map = heap.map();
  ASSERT_EQ(map.chunks().size(), 1097);
  for (uint64_t offset = 0; offset < uint64_t{8} * 1102; ++offset) {
    const uint64_t slot = offset / 8;
    const uint32_t chunk = map.chunk_at(first + offset);
    const bool is_used = slot != 1 && slot != 4 && slot != 512 && slot < 1100;
    ASSERT_EQ(chunk == kNone ? Address::Null : map.chunks()[chunk].start,
              is_used ? first + slot * 8 : Address::Null)
        << offset;
  }
}

TEST(OtherAllocators, AFreeListInALoopEnds) {
  FakeMimalloc heap(FakeMimalloc::Version::WithDistance);
  const Address first = heap.add_page(64, 3, 1);
  heap.link(FakeMimalloc::kFree, {first, first + 64, first});
  EXPECT_THAT(chunk_starts(heap.map()), ::testing::ElementsAre(first + 128));
}

TEST(OtherAllocators, PagesThatContradictTheirCountsGiveNoGuess) {
  FakeMimalloc heap(FakeMimalloc::Version::WithDistance);
  heap.add_page(64, 4, 4);
  for (int count = 0; count < 3; ++count) heap.add_page(64, 4, 1);
  const malloc::HeapMap& map = heap.map();
  EXPECT_THAT(map.chunks(), ::testing::IsEmpty());
  EXPECT_THAT(map.heaps(), ::testing::IsEmpty());
  EXPECT_THAT(map.unread_allocators(), ::testing::Contains("mimalloc in libarrow.so"));
}

}  // namespace
}  // namespace unpin::testing
