#include <gmock/gmock.h>

#include <atomic>
#include <map>
#include <random>
#include <stdexcept>

#include "base/parallel.h"
#include "capture/python/node_index.h"
#include "capture/target/ranges.h"
#include "snapshot/builder.h"

namespace unpin {
namespace {

using ::testing::ElementsAre;

TEST(NodeIndex, AgreesWithAMapWhateverTheOrderOfInsertion) {
  constexpr uint64_t kStart = 0x7f0000000000, kSlots = 1024;
  std::mt19937 random(1);
  python::NodeIndex index;
  std::map<Address, NodeId> taken;
  for (uint32_t turn = 0; turn < 8 * kSlots; ++turn) {
    // The first page fills up, and the last stays sparse.
    const Address address{kStart + 16 * (random() % (1 + random() % kSlots))};
    if (address > Address{kStart + 4096} && turn % 7 == 0) {
      index.claim(address);
      taken.emplace(address, NodeId::None);
    } else if (index.find(address) == NodeId::None) {
      index.set(address, taken[address] = NodeId{turn});
    }
  }
  for (Address address{kStart - 64}; address < Address{kStart + 17 * kSlots};
       address = address + 16) {
    ASSERT_EQ(index.find(address), taken.contains(address) ? taken.at(address) : NodeId::None);
    ASSERT_EQ(index.is_taken(address, 48),
              taken.lower_bound(address) != taken.lower_bound(address + 48));
  }
}

TEST(Ranges, WhatHolesLeaveOfARange) {
  const auto range = [](uint64_t start, uint64_t end) {
    return AddressRange{Address{start}, Address{end}};
  };
  const std::vector holes{range(0, 12), range(14, 15), range(15, 16), range(19, 30)};
  std::vector<uint64_t> ends;
  for (const AddressRange& part : parts_between(range(10, 20), holes))
    ends.insert(ends.end(), {raw(part.start), raw(part.end)});
  EXPECT_THAT(ends, ElementsAre(12, 14, 16, 19));
  EXPECT_EQ(joined(holes).size(), 3);
}

TEST(Ranges, ArenasJoinAcrossTheirUnusedPagesAndSparsePagesDoNot) {
  const auto pages = [](uint64_t first, uint64_t count) {
    return AddressRange{Address{first * 4096}, Address{(first + count) * 4096}};
  };
  const std::vector ranges{pages(0, 253), pages(256, 253), pages(512, 253),
                           pages(768, 1), pages(770, 1),   pages(1024, 253)};
  std::vector<uint64_t> sizes;
  for (const AddressRange& run : nearly_joined(ranges)) sizes.push_back(run.size() / 4096);
  EXPECT_THAT(sizes, ElementsAre(765, 1, 1, 253));
}

/// Three nodes with two edges each, whose targets are their own numbers.
SnapshotBuilder six_edges() {
  SnapshotBuilder builder;
  const LabelId label = builder.label(LabelKind::Item);
  for (uint32_t edge = 0; edge < 6; ++edge) {
    if (edge % 2 == 0) builder.add_node(Address{16}, ClassId{}, 1);
    builder.add_edge(NodeId{edge}, label);
    if (edge % 2 == 1) builder.close_node();
  }
  return builder;
}

TEST(Builder, ErasedEdgesLeaveTheOthersWithTheirHolders) {
  SnapshotBuilder builder = six_edges();
  builder.erase_edges(std::vector{EdgeId{1}, EdgeId{2}, EdgeId{3}, EdgeId{5}});
  EXPECT_THAT(builder.draft().target.values(), ElementsAre(NodeId{0}, NodeId{4}));
  EXPECT_THAT(builder.draft().edges_end.values(), ElementsAre(1, 1, 2));
}

TEST(Builder, AWeakKeyFollowsItsEdgeWhenOthersAreInserted) {
  SnapshotBuilder builder = six_edges();
  builder.hold_while_key_lives(EdgeId{3}, NodeId{2});
  builder.insert_edges({{NodeId{1}, NodeId{8}, LabelId{}}, {NodeId{0}, NodeId{7}, LabelId{}}});
  EXPECT_THAT(builder.draft().edges_end.values(), ElementsAre(3, 6, 8));
  EXPECT_EQ(builder.draft().target[EdgeId{4}], NodeId{3});
  EXPECT_EQ(builder.draft().key_of(EdgeId{4}), NodeId{2});
}

TEST(Parallel, EveryIndexIsDoneOnceAndAFailureComesBack) {
  std::vector<std::atomic<int>> calls(1000);
  in_parallel(calls.size(), [&](size_t index) { ++calls[index]; });
  EXPECT_TRUE(std::ranges::all_of(calls, [](const auto& count) { return count == 1; }));
  const auto fails_late = [](size_t index) {
    if (index == 900) throw std::length_error("too long");
  };
  EXPECT_THROW(in_parallel(1000, fails_late), std::length_error);
}

TEST(Parallel, AnInterruptStopsTheWorkAside) {
  struct Interrupting final : Progress {
    bool interrupted() override { return true; }
  } progress;
  const auto endless = [](Progress& own) {
    for (;;) own.at("spinning");
  };
  EXPECT_THROW(side_by_side(progress, [] {}, endless, "waiting", 2), Interrupted);
}

}  // namespace
}  // namespace unpin
