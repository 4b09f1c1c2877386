#include "capture/malloc/heap_map.h"

#include <gmock/gmock.h>

#include "fake_allocators.h"

namespace unpin::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr Address kMappedArea{0x5500'0000'0000};
constexpr uint64_t kMappedSize = uint64_t{256} << 10U;

/// The map of a process. It gives ranges as their offset from kMappedArea and their size.
struct MappedHeap {
  using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;

  explicit MappedHeap(FakeProcess& process, std::vector<AddressRange> ignored = {})
      : memory(process, *process.mappings()),
        map(memory, FakePool::kSize, std::move(ignored), progress) {}

  /// Without the smallest ones, which are filler.
  Ranges chunks() const {
    Ranges found;
    for (const malloc::Block& block : map.chunks()) {
      if (block.size > 24) found.emplace_back(raw(block.start) - raw(kMappedArea), block.size);
    }
    return found;
  }

  Ranges other() const {
    Ranges found;
    for (const AddressRange& range : map.other())
      found.emplace_back(raw(range.start) - raw(kMappedArea), range.size());
    return found;
  }

  Address pooled_at(Address address) const {
    return map.pooled_at(address).value_or(malloc::Block{}).start;
  }

  Progress progress;
  Memory memory;
  malloc::HeapMap map;
};

FakeMalloc main_heap_in(FakeProcess& process) {
  return {process, process.map(kMappedArea, kMappedSize), kMappedArea + kMappedSize};
}

TEST(HeapMap, FindsTheChunkThatAnAddressPointsInto) {
  FakeProcess process;
  FakeMalloc heap = main_heap_in(process);
  const Address small = heap.allocate(40), large = heap.allocate(10'000), last = heap.allocate(56);
  heap.add_filler();
  MappedHeap mapped(process);
  EXPECT_THAT(mapped.chunks(), ElementsAre(Pair(16, 40), Pair(64, 10'008), Pair(10'080, 56)));
  EXPECT_THAT(mapped.other(), IsEmpty());
  EXPECT_EQ(mapped.map.chunk_at(small), 0);
  EXPECT_EQ(mapped.map.chunk_at(small + 31), 0);
  EXPECT_EQ(mapped.map.chunk_at(large + 9000), 1);
  EXPECT_EQ(mapped.map.chunk_at(last), 2);
  // malloc's own lists point at headers, the first word of which is the last of the block before.
  EXPECT_EQ(mapped.map.chunk_at(large - 16), kNone);
  EXPECT_EQ(mapped.map.chunk_at(kMappedArea + kMappedSize - 8), kNone);
  EXPECT_EQ(malloc::glibc::usable_size(mapped.memory, small), 40);
}

TEST(HeapMap, LeavesOutFreeChunksAndThoseInAThreadCache) {
  FakeProcess process;
  FakeMalloc heap = main_heap_in(process);
  const Address cache = heap.allocate(640), binned = heap.allocate(200);
  heap.allocate(40);
  const Address cached = heap.allocate(56);
  heap.add_filler();
  heap.free_to_bin(binned);
  heap.free_to_cache(cached, cache);
  EXPECT_THAT(MappedHeap(process).chunks(), ElementsAre(Pair(16, 648), Pair(880, 40)));
}

TEST(HeapMap, AFewChunksAreNotTakenForTheMainHeap) {
  FakeProcess process;
  FakeMalloc heap = main_heap_in(process);
  for (int count = 0; count < 15; ++count) heap.allocate();
  const MappedHeap mapped(process);
  EXPECT_THAT(mapped.chunks(), IsEmpty());
  EXPECT_THAT(mapped.other(), ElementsAre(Pair(0, kMappedSize)));
}

TEST(HeapMap, AnArenaIsKnownByItsHeader) {
  FakeProcess process;
  process.map(kMappedArea, kMappedSize);
  process.put_words(kMappedArea, {raw(kMappedArea) + 48, 0, 8192, kMappedSize});
  const Address arena = kMappedArea + 48;
  process.put(arena + 96, kMappedArea + 2320);                      // its top
  process.put_words(arena + 2160, {raw(arena), 0, 1, 8192, 8192});  // its accounts
  FakeMalloc(process, kMappedArea + 2256, kMappedArea + 8192).allocate(56);
  const MappedHeap mapped(process);
  EXPECT_THAT(mapped.chunks(), ElementsAre(Pair(2272, 56)));
  EXPECT_THAT(mapped.other(), IsEmpty());
}

TEST(HeapMap, WhatFollowsABrokenHeaderIsOtherMemory) {
  FakeProcess process;
  FakeMalloc heap = main_heap_in(process);
  heap.add_filler();
  heap.allocate(4088);
  process.put(heap.allocate() - 8, uint64_t{1});
  const MappedHeap mapped(process);
  EXPECT_THAT(mapped.chunks(), ElementsAre(Pair(2064, 4088)));
  EXPECT_THAT(mapped.other(), ElementsAre(Pair(4096, kMappedSize - 4096)));
}

TEST(HeapMap, AMappedChunkIsWholePagesOfTheTarget) {
  const auto chunks_on = [](const Architecture& architecture) {
    FakeProcess process(architecture);
    process.map(kMappedArea, kMappedSize);
    process.put_words(kMappedArea, {0, 8192 | 2});
    process.put_words(kMappedArea + 65536, {0, 65536 | 2});
    return MappedHeap(process).chunks();
  };
  EXPECT_THAT(chunks_on(kX64), ElementsAre(Pair(16, 8176), Pair(65552, 65520)));
  EXPECT_THAT(chunks_on(kWideArchitecture), ElementsAre(Pair(65552, 65520)));
}

TEST(HeapMap, FindsTheBlocksInUseOfAPoolWhateverThePageSize) {
  for (const Architecture& architecture : {kX64, kWideArchitecture}) {
    FakeProcess process(architecture);
    const FakePool pool(process, process.map(kMappedArea, kMappedSize) + 16384, 64, 100);
    pool.free_block(1);
    const MappedHeap mapped(process);
    EXPECT_EQ(mapped.pooled_at(pool[0] + 63), pool[0]);
    EXPECT_EQ(mapped.pooled_at(pool[1]), Address::Null);
    EXPECT_EQ(mapped.pooled_at(pool[99]), pool[99]);
    EXPECT_EQ(mapped.pooled_at(pool[100]), Address::Null);
    EXPECT_EQ(mapped.map.chunk_at(pool[0]), kNone);
    EXPECT_THAT(mapped.other(), ElementsAre(Pair(0, 16384), Pair(32768, kMappedSize - 32768)));
  }
}

TEST(HeapMap, IgnoredMemoryIsNotOtherMemory) {
  FakeProcess process;
  process.map(kMappedArea, kMappedSize);
  EXPECT_THAT(MappedHeap(process, {{kMappedArea + 100, kMappedArea + 20'000}}).other(),
              ElementsAre(Pair(0, 4096), Pair(16384, kMappedSize - 16384)));
}

}  // namespace
}  // namespace unpin::testing
