// What makes the analysis quick, each held against the plain way to the same answer.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "analysis/growth/census.h"
#include "analysis/growth/fingerprint.h"
#include "analysis/retention/offer_queue.h"
#include "heap.h"

namespace unpin::testing {
namespace {

TEST(OfferQueue, GivesOffersBackAsASortedSetDoes) {
  std::mt19937 random(1);
  OfferQueue queue;
  std::set<Offer> plain;
  uint64_t least_cost = 0;
  for (uint32_t node = 0; node < 3000 || !plain.empty(); ++node) {
    if (node < 3000 && (plain.empty() || random() % 5 < 3)) {
      const Offer offer{least_cost + random() % 4, static_cast<uint32_t>(random() % 50), 0, node};
      queue.push(offer);
      plain.insert(offer);
    } else {
      least_cost = plain.begin()->cost;
      ASSERT_EQ(queue.pop(), plain.extract(plain.begin()).value());
    }
  }
  EXPECT_EQ(queue.pop(), std::nullopt);
}

TEST(RegionParts, AreWhatTheSnapshotItselfGives) {
  std::mt19937 random(2);
  Heap heap;
  std::vector<NodeId> objects{heap.global("ROOT", heap.dict())};
  while (objects.size() < 400) {
    const NodeId holder = objects[random() % objects.size()];
    objects.push_back(heap.insert_weakly(holder, objects[random() % objects.size()], heap.dict()));
  }
  const Snapshot snapshot = heap.finish();
  Ownership ownership(snapshot);
  const Region whole = ownership.region_of(objects);
  RegionParts parts(whole);
  const auto ends_of = [](const Region& region) {
    std::vector<std::tuple<uint32_t, uint32_t, EdgeId, uint32_t>> ends;
    ends.reserve(region.links.size());
    for (const Link& link : region.links)
      ends.emplace_back(link.from, link.to, link.edge, link.key);
    return ends;
  };
  for (const size_t count : {1, 3, 50, 400}) {
    const std::span targets = std::span(objects).first(count);
    const Region part = parts.around(targets), plain = ownership.region_of(targets);
    EXPECT_EQ(part.nodes, plain.nodes);
    EXPECT_EQ(ends_of(part), ends_of(plain));
    for (const NodeId node : targets) EXPECT_EQ(part.nodes.at(part.index_of(node)), node);
  }
}

TEST(Namesakes, AClassFindsItsOwnSiteAmongHundredsOfThatName) {
  Heap heap;
  for (uint32_t number = 1; number <= 300; ++number) {
    heap.site(fmt::format("Layer{}.forward", number), {.line = number, .flags = SiteFlag::OnSelf},
              "output");
  }
  const NodeId layer = heap.global("LAYER", heap.object("Layer20"));
  heap.set(layer, "output", heap.tensor(4 * kMiB));
  const Snapshot snapshot = heap.finish();
  Progress progress;
  RetentionGraph retention(snapshot, progress);
  const auto& classes = retention.classes().all();
  const auto own = std::ranges::find(classes.values(), "Layer20.output", &EdgeClass::label);
  ASSERT_NE(own, classes.values().end());
  const auto id = static_cast<EdgeClassId>(own - classes.values().begin());
  EXPECT_THAT(retention.source_facts(id).sites,
              ::testing::ElementsAre(::testing::Field(&Location::line, 20)));
}

struct Stock {
  uint64_t waiting = 3, kept = 1, numbers = 1, dead = 0, lost = 0;
  uint64_t counts_on_name = 0, cached_names = 0;
  bool is_reversed = false;  // which gives everything another address and id
};

Snapshot snapshot_with(const Stock& stock) {
  Heap heap;
  std::vector<std::pair<std::string, uint64_t>> lists{{"WAITING", stock.waiting},
                                                      {"KEPT", stock.kept}};
  if (stock.is_reversed) std::ranges::reverse(lists);
  for (const auto& [name, count] : lists) {
    const NodeId list = heap.global(name, heap.list());
    for (uint64_t index = 0; index < count; ++index) heap.append(list, heap.tensor(kMiB));
  }
  const NodeId numbers = heap.global("NUMBERS", heap.list()), one = heap.text("one");
  for (uint64_t index = 0; index < stock.numbers; ++index) heap.append(numbers, one);
  for (uint64_t index = 0; index < stock.dead; ++index) {
    const NodeId row = heap.object("Row");
    heap.set(row, "owner", row);
  }
  for (uint64_t index = 0; index < stock.lost; ++index) heap.hold_natively(numbers);
  for (uint64_t index = 0; index < stock.counts_on_name; ++index) heap.hold_natively(one);
  return heap.finish();
}

TEST(Fingerprint, ChangesWithWhatIsAskedAboutAndWithNothingElse) {
  const auto is_seen = [](Only only, const Stock& stock) {
    Progress progress;
    return fingerprint_of(snapshot_with(stock), only, stock.cached_names, progress) !=
           fingerprint_of(snapshot_with({}), only, 0, progress);
  };
  for (const Only only : {Only::Tensors, Only::Objects, Only::Cycles}) {
    EXPECT_FALSE(is_seen(only, {.is_reversed = true}));
    EXPECT_TRUE(is_seen(only, {.kept = 2}));
    EXPECT_TRUE(is_seen(only, {.waiting = 2, .kept = 2}));
    for (const Stock& stock : {Stock{.numbers = 2}, Stock{.dead = 1}, Stock{.lost = 1}})
      EXPECT_EQ(is_seen(only, stock), only != Only::Tensors);
    EXPECT_EQ(is_seen(only, {.counts_on_name = 2, .cached_names = 1}), only == Only::Objects);
    EXPECT_FALSE(is_seen(only, {.counts_on_name = 2, .cached_names = 2}));
  }
}

TEST(Census, ListsThePlacesThatChangedCameAndWent) {
  const auto differences = [](const Stock& earlier, const Stock& later) {
    Progress progress;
    const Snapshot before = snapshot_with(earlier), after = snapshot_with(later);
    const Census census(after, Ownership(after), progress);
    std::set<std::string> names;
    for (const auto& each : census.differences_from(Census(before, Ownership(before), progress)))
      names.insert(each.id == PlaceId::None ? "gone" : census.name_of(after, each.id));
    return names;
  };
  using ::testing::IsSupersetOf;
  EXPECT_THAT(differences({}, {.is_reversed = true}), ::testing::IsEmpty());
  EXPECT_THAT(differences({}, {.numbers = 2}), ::testing::ElementsAre("__main__.NUMBERS"));
  EXPECT_THAT(differences({}, {.kept = 0}), ::testing::ElementsAre("__main__.KEPT", "gone"));
  EXPECT_THAT(differences({.kept = 0}, {}), IsSupersetOf({"__main__.KEPT", "__main__.KEPT[*]"}));
}

}  // namespace
}  // namespace unpin::testing
