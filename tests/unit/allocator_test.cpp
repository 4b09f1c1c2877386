// The walk over PyTorch's blocks, on a model of the allocator in this process's own memory.
#include <gmock/gmock.h>
#include <unistd.h>

#include <bit>
#include <deque>
#include <mutex>
#include <random>
#include <set>

#include "capture/gpu/device_allocator.h"
#include "capture/target/local_process.h"
#include "heap.h"

namespace unpin::gpu {
namespace {

using testing::kMiB;

constexpr uint64_t kBase = uint64_t{0x7000} << 32U;

enum State : uint8_t { Free, Allocated, Unmapped };

/// `kExtra` words stand for the fields that later releases put before the sizes and the counters.
template <size_t kExtra>
class Model {
 public:
  struct Block {
    std::array<uint64_t, 6 + kExtra> head{};
    uint64_t size = 0, requested = 0;
    void* pool = nullptr;
    uint64_t data = 0;
    bool allocated = false, mapped = true;
    Block *previous = nullptr, *next = nullptr;
    std::array<uint64_t, 6> history{};
    void* expandable = nullptr;
  };

  Model() { slots_.back().distance = 0; }

  void add_segment(const std::vector<std::pair<State, uint64_t>>& parts,
                   bool is_expandable = false) {
    Block* previous = nullptr;
    if (is_expandable) expandable_ = {0, 0, next_data_, 20 * kMiB};
    count(kSegments, uint64_t{!is_expandable});
    for (const auto& [state, size] : parts) {
      Block& block =
          blocks.emplace_back(Block{.size = size,
                                    .pool = &allocator_.free,
                                    .data = next_data_,
                                    .allocated = state == Allocated,
                                    .mapped = state != Unmapped,
                                    .previous = previous,
                                    .expandable = is_expandable ? &expandable_ : nullptr});
      if (previous != nullptr) previous->next = &block;
      previous = &block;
      next_data_ += size;
      count(kReservedBytes, block.mapped ? size : 0);
      if (!block.allocated) {
        allocator_.free.insert(&block);
        continue;
      }
      slots_.at(allocator_.active.count++) = {0, &block};
      count(kAllocations, 1);
      count(kActive, 1);
      count(kAllocatedBytes, size);
    }
  }

  void miscount() { count(kAllocatedBytes, 512); }

  std::optional<std::vector<Segment>> read() {
    LocalProcess self(::getpid(), LocalProcess::StoppedBy::Debugger);
    Memory memory(self, *self.mappings());
    const auto address = std::bit_cast<Address>(&allocator_);
    EXPECT_TRUE(is_device_allocator(memory, address));
    return read_segments(memory, address, 0);
  }

  std::deque<Block> blocks;

 private:
  enum Counter : uint8_t { kAllocations, kSegments, kActive, kAllocatedBytes = 4, kReservedBytes };

  struct Slot {
    int8_t distance = -1;
    Block* block = nullptr;
  };

  struct Table {
    Slot* slots;
    uint64_t mask = 15;
    int8_t shift = 60, longest_probe = 4;
    float load_factor = 0.5F;
    uint64_t count = 0;
  };

  struct Allocator {
    std::recursive_mutex mutex;
    std::array<uint64_t, kExtra + size_t{6} * 12> stats{};
    std::set<Block*> free;
    Table active;
    std::array<uint64_t, 512> rest{};
  };

  void count(Counter counter, uint64_t amount) {
    for (const size_t pool : {0, 2})
      allocator_.stats.at(kExtra + counter * 12 + pool * 4) += amount;
  }

  std::array<Slot, 20> slots_;
  Allocator allocator_{.active = {slots_.data()}};
  std::array<uint64_t, 8> expandable_{};
  uint64_t next_data_ = kBase;
};

template <typename AnyModel>
class AllocatorWalk : public ::testing::Test {
 protected:
  AllocatorWalk() {
    model.add_segment({{Allocated, 3 * kMiB}, {Free, 5 * kMiB}, {Allocated, 12 * kMiB}});
    model.add_segment({{Free, 40 * kMiB}});
    model.add_segment(
        {{Allocated, 20 * kMiB}, {Unmapped, 40 * kMiB}, {Free, 20 * kMiB}, {Unmapped, 800 * kMiB}},
        true);
  }

  AnyModel model;
};

using Layouts = ::testing::Types<Model<0>, Model<1>, Model<2>>;
TYPED_TEST_SUITE(AllocatorWalk, Layouts);

TYPED_TEST(AllocatorWalk, FindsEachSegmentAndSkipsWhatIsUnmapped) {
  const auto segments = this->model.read();
  ASSERT_TRUE(segments);
  std::vector<std::array<uint64_t, 4>> found;
  for (const Segment& segment : *segments) {
    found.push_back({(raw(segment.whole.address) - kBase) / kMiB, segment.whole.bytes / kMiB,
                     segment.blocks.size(), segment.whole.page_bytes / kMiB});
  }
  std::ranges::sort(found);
  const decltype(found) wanted{{0, 20, 3, 0}, {20, 40, 1, 0}, {60, 20, 1, 20}, {120, 20, 1, 20}};
  EXPECT_EQ(found, wanted);
}

TYPED_TEST(AllocatorWalk, GivesNothingWhenTheCountersDisagree) {
  this->model.miscount();
  EXPECT_FALSE(this->model.read());
}

TYPED_TEST(AllocatorWalk, GivesNothingForAChainThatLoops) {
  this->model.blocks[2].next = &this->model.blocks[0];
  EXPECT_FALSE(this->model.read());
}

TYPED_TEST(AllocatorWalk, IsRightOrGivesNothingWhicheverWordIsDamaged) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 30; ++round) {
    auto& block = this->model.blocks[random() % this->model.blocks.size()];
    const auto whole = block;
    reinterpret_cast<uint64_t*>(&block)[random() % (sizeof block / 8)] ^= uint64_t{1}
                                                                          << random() % 48;
    const auto segments = this->model.read();
    block = whole;
    if (!segments) continue;
    uint64_t reserved = 0;
    for (const Segment& segment : *segments) reserved += segment.whole.bytes;
    EXPECT_EQ(reserved, 100 * kMiB);
  }
}

}  // namespace
}  // namespace unpin::gpu
