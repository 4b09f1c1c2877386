#include <gmock/gmock.h>

#include "capture/malloc/copy_planner.h"
#include "fake_process.h"

namespace unpin {
namespace {

/// A heap of glibc that is all blocks of one size, filled with numbers. It takes no memory.
class HeapOfPayloads final : public Target {
 public:
  static constexpr AddressRange kHeap{Address{0x7000'0000'0000}, Address{0x7000'2800'0000}};

  HeapOfPayloads(const Architecture& architecture, uint64_t chunk_size)
      : architecture_(architecture), chunk_size_(chunk_size) {}

  uint64_t pid() const override { return 7; }
  Architecture architecture() const override { return architecture_; }
  Result<std::vector<Mapping>> mappings() override {
    return std::vector<Mapping>{{kHeap, true, ""}};
  }

  Result<size_t> read(Address address, std::span<std::byte> into) override {
    std::ranges::fill(into, std::byte{0x3F});
    const uint64_t size_word = chunk_size_ | 1U;
    for (uint64_t at =
             (chunk_size_ + 8 - (raw(address) - raw(kHeap.start)) % chunk_size_) % chunk_size_;
         at + sizeof size_word <= into.size(); at += chunk_size_)
      std::memcpy(&into[at], &size_word, sizeof size_word);
    return into.size();
  }

  std::optional<std::vector<AddressRange>> pages_to_copy(
      std::span<const AddressRange> ranges) override {
    return std::vector(ranges.begin(), ranges.end());
  }

 private:
  Architecture architecture_;
  uint64_t chunk_size_;
};

TEST(CopyPlanner, LeavesOutOfSmallPayloadsOnlyThePagesPastTheirHeaders) {
  constexpr uint64_t kChunk = 128 << 10;
  const auto copied_share = [](const Architecture& architecture) {
    HeapOfPayloads target(architecture, kChunk);
    const std::vector<Mapping> mappings = target.mappings().value();
    const CopyPlan plan =
        malloc::CopyPlanner(target, mappings, {}).plan(mappings).value_or(CopyPlan());
    for (const Payload& payload : plan.left_out) EXPECT_LT(payload.range.start, payload.range.end);
    return static_cast<double>(total_size(plan.copied)) /
           static_cast<double>(HeapOfPayloads::kHeap.size());
  };
  EXPECT_NEAR(copied_share(kX64), 0.125, 0.01);
  EXPECT_EQ(copied_share(testing::kWideArchitecture), 1);
}

}  // namespace
}  // namespace unpin
