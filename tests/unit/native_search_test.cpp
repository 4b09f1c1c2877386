#include "capture/native_search/native_search.h"

#include <gmock/gmock.h>

#include <map>
#include <string>

#include "fake_allocators.h"

namespace unpin::testing {
namespace {

using ::testing::ElementsAre;

/// A process with a malloc heap, a library and one thread, but no interpreter. Its objects are
/// made nodes directly, as if the walk had found them.
class SearchedProcess {
 public:
  static constexpr uint64_t kSize = uint64_t{512} << 10U;

  /// Every area lies above `base`.
  explicit SearchedProcess(const Architecture& architecture = kX64,
                           Address base = Address{0x5500'0000'0000})
      : process(architecture),
        heap(process, process.map(base, kSize), base + kSize),
        thread_cache(heap.allocate(640)),
        pools(process.map(base + 2 * kSize, kSize)),
        variables(base + 4 * kSize + 256),
        stack_pointer(process.map(base + 6 * kSize, kSize) + kSize / 2),
        conditions{.threads = {{.thread = 1, .stack_pointer = stack_pointer}}} {
    process.map_library(base + 4 * kSize, kSize, "/nowhere/libcache.so");
    heap.add_filler();
  }

  /// An object whose count no edge explains.
  Address object(const std::string& name, uint32_t owners = 1, Shape shape = Shape::Object) {
    objects_.push_back(
        {.name = name, .address = heap.allocate(), .owners = owners, .shape = shape});
    return objects_.back().address;
  }

  /// The same with a buffer. All of these have one class.
  Address storage(const std::string& name) { return object(name, 1, Shape::Storage); }

  /// A root with an undecoded field that points at `target`.
  void owner(const std::string& name, Address target, bool may_borrow = false) {
    process.put(object(name, 0), target);
    objects_.back().may_borrow = may_borrow;
  }

  /// The same, of a second class.
  void wrapper(const std::string& name, Address target) {
    owner(name, target);
    objects_.back().is_wrapper = true;
  }

  /// A wrapper that nothing leads to.
  void dead_owner(const std::string& name, Address target) {
    wrapper(name, target);
    objects_.back().is_dead = true;
  }

  /// A running frame with `target` in a slot that may be above the top of its stack.
  void frame(const std::string& name, Address target) {
    object(name, 0, Shape::Frame);
    objects_.back().slot = target;
  }

  /// The first of `length` blocks, each of which points at the next. The last points at `target`.
  Address chain(Address target, int length = 1) {
    for (; length > 0; --length) {
      const Address block = heap.allocate();
      process.put(block + 16, target);
      target = block;
    }
    return target;
  }

  /// "holder -> object" for each edge that the search adds, then "lost object" for each that it
  /// marks so, then its warnings.
  std::vector<std::string> search() {
    const Snapshot snapshot = capture_objects();
    const auto name = [&](NodeId node) {
      return raw(node) < objects_.size() ? objects_[raw(node)].name
                                         : std::string(snapshot.strings[snapshot.type(node).name]);
    };
    std::vector<std::string> lines;
    for (const EdgeId edge : snapshot.target.ids())
      lines.push_back(name(snapshot.holder(edge)) + " -> " + name(snapshot.target[edge]));
    for (const NodeId node : snapshot.nodes()) {
      if (snapshot.has(node, NodeFlag::Lost)) lines.push_back("lost " + name(node));
    }
    lines.insert(lines.end(), snapshot.process.warnings.begin(), snapshot.process.warnings.end());
    return lines;
  }

  FakeProcess process;
  FakeMalloc heap;
  Address thread_cache;
  Address pools;
  Address variables;  // of the library
  Address stack_pointer;
  native_search::Conditions conditions;
  python::Interpreter interpreter{
      .layout = std::make_shared<python::Layout>(*python::layout_for(3, 12, false))};

 private:
  struct Planned {
    std::string name;
    Address address;
    uint32_t owners;
    Shape shape;
    bool may_borrow = false;
    bool is_wrapper = false;
    bool is_dead = false;
    Address slot{};
  };

  Snapshot capture_objects() {
    Memory memory(process, *process.mappings());
    SnapshotBuilder builder;
    python::Walker walker(memory, interpreter, builder);
    const auto read = [&](python::HeapView& view, const python::Object& object,
                          python::Readout& out) {
      using enum python::PointerKind;
      const Planned& planned = *std::ranges::find(objects_, object.address, &Planned::address);
      if (planned.owners == 0)
        out.add_undecoded(object.address, 8, planned.may_borrow ? MaybeBorrowed : Owning);
      if (planned.slot == Address::Null) return;
      const ClassId type = builder.draft().class_of[walker.known_node_at(planned.slot)];
      out.link(python::Referent::native(planned.slot, type, 1),
               view.label(LabelKind::Fixed, "<value stack>", Flags(LabelFlag::Inferred)));
    };
    std::map<std::pair<Shape, bool>, ClassId> classes;
    for (const Planned& planned : objects_) {
      const auto [type, is_new] = classes.try_emplace({planned.shape, planned.is_wrapper});
      if (is_new) type->second = walker.types().add_native("object", planned.shape, read);
      python::Readout found;
      found.add_object(python::Referent::native(planned.address, type->second, planned.owners));
      walker.add_objects(found);
      const NodeId node = walker.known_node_at(planned.address);
      builder.draft().flags[node].set(NodeFlag::Root, planned.owners == 0 && !planned.is_dead);
      if (planned.shape == Shape::Storage) builder.draft().buffers.push_back({.node = node});
    }
    Progress progress;
    walker.read_all(progress);
    cpp::Rtti rtti(memory);
    native_search::explain_reference_counts(walker, rtti, {}, {}, conditions, {{}, [] {}},
                                            progress);
    return std::move(builder).finish();
  }

  std::vector<Planned> objects_;  // by node
};

TEST(NativeSearch, GivesABlockToThePointerThatIsLikeOtherOwners) {
  SearchedProcess p;
  const Address table = p.heap.allocate(200), stale_table = p.heap.allocate(400);
  for (uint64_t slot = 0; slot < 3; ++slot) {
    const Address entry = p.chain(p.object("key" + std::to_string(slot)));
    p.process.put(table + 32 * slot, entry);
    p.process.put(stale_table + 64, entry);
  }
  p.wrapper("context", stale_table);
  p.owner("cache", table);
  EXPECT_THAT(p.search(),
              ::testing::UnorderedElementsAre("cache -> key0", "cache -> key1", "cache -> key2"));
}

TEST(NativeSearch, LetsNoEmptyVectorTakeABlockFromItsOwner) {
  SearchedProcess p;
  const Address elements = p.heap.allocate(24), stale_copy = p.heap.allocate();
  p.process.put(elements, p.object("key"));
  p.process.put_words(stale_copy, {raw(elements), raw(elements), raw(elements) + 8});
  p.wrapper("context", stale_copy);
  p.owner("cache", p.chain(elements, 3));
  EXPECT_THAT(p.search(), ElementsAre("cache -> key"));
}

TEST(NativeSearch, FollowsALibrarysVariableThroughChunksAndPools) {
  SearchedProcess p;
  const FakePool pool(p.process, p.pools, 64, 4);
  p.process.put(pool[2] + 32, p.chain(p.object("entry"), 2));
  p.process.put(p.variables, p.chain(pool[2]));
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> entry"));
}

TEST(NativeSearch, ACountThatNothingPointsAtIsLost) {
  SearchedProcess p;
  p.object("leaked");
  p.owner("cache", p.chain(p.object("counted twice", 2)));
  EXPECT_THAT(p.search(),
              ElementsAre("cache -> counted twice", "lost leaked", "lost counted twice"));
}

TEST(NativeSearch, ATaggedPointerCountsUnlessItIsOnAStack) {
  SearchedProcess p;
  p.owner("element", p.object("text") + 1);
  p.process.put(p.stack_pointer, p.object("leaked") + 1);
  EXPECT_THAT(p.search(), ElementsAre("element -> text", "lost leaked"));
}

TEST(NativeSearch, ATableThatAloneExplainsOtherObjectsBeatsANearerPointer) {
  SearchedProcess p;
  const Address table = p.heap.allocate(), disputed = p.object("disputed");
  p.process.put_words(table, {raw(p.object("first")), raw(p.object("second")), raw(disputed)});
  p.process.put(p.variables, p.chain(table));
  p.owner("stale", disputed);
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> first", "libcache.so -> second",
                                      "libcache.so -> disputed"));
}

TEST(NativeSearch, EquallyLikelyHoldersOfOneCountAreNotGuessedBetween) {
  const auto search = [](uint32_t counts, int detour) {
    SearchedProcess p;
    const Address entry = p.object("entry", counts);
    p.owner("cache", p.chain(entry));
    p.process.put(p.object("graph", 0, Shape::Graph), p.chain(entry, detour));
    return p.search();
  };
  EXPECT_THAT(search(1, 1), ElementsAre("unknown native holder -> entry"));
  EXPECT_THAT(search(1, 2), ElementsAre("cache -> entry"));
  EXPECT_THAT(search(2, 1), ElementsAre("cache -> entry", "graph -> entry"));
}

TEST(NativeSearch, PointersInFreeOrUnreachableBlocksDoNotCount) {
  SearchedProcess p;
  const Address binned = p.chain(p.object("in a bin")), cached = p.chain(p.object("in a tcache"));
  const FakePool pool(p.process, p.pools, 64, 4);
  p.process.put(pool[1] + 32, p.object("in a pool"));
  p.chain(p.object("unreachable"));
  p.process.put_words(p.variables, {raw(binned), raw(cached), raw(pool[1])});
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> in a bin", "libcache.so -> in a tcache",
                                      "libcache.so -> in a pool", "lost unreachable"));
  p.heap.free_to_bin(binned);
  p.heap.free_to_cache(cached, p.thread_cache);
  pool.free_block(1);
  EXPECT_THAT(p.search(), ElementsAre("lost in a bin", "lost in a tcache", "lost in a pool",
                                      "lost unreachable"));
}

TEST(NativeSearch, ABlockBelongsToTheNearestStart) {
  SearchedProcess p;
  const Address table = p.chain(p.object("entry"));
  p.owner("far", p.chain(table, 2));
  p.owner("near", p.chain(table, 1));
  p.owner("farther", p.chain(table, 3));
  EXPECT_THAT(p.search(), ElementsAre("near -> entry"));
}

TEST(NativeSearch, APointerIntoTheMiddleOfABlockCostsEightMoreSteps) {
  const auto search = [](uint64_t offset, int detour) {
    SearchedProcess p;
    const Address table = p.chain(p.object("entry"));
    p.owner("direct", table + offset);
    p.owner("indirect", p.chain(table, detour));
    return p.search();
  };
  EXPECT_THAT(search(24, 1), ElementsAre("direct -> entry"));  // just past a header
  EXPECT_THAT(search(32, 7), ElementsAre("indirect -> entry"));
  EXPECT_THAT(search(32, 8), ElementsAre("direct -> entry"));
}

TEST(NativeSearch, StacksStartSevenStepsLate) {
  const auto search = [](int detour) {
    SearchedProcess p;
    const Address table = p.chain(p.object("entry"));
    p.process.put(p.stack_pointer, table);
    p.owner("cache", p.chain(table, detour));
    return p.search();
  };
  EXPECT_THAT(search(6), ElementsAre("cache -> entry"));
  EXPECT_THAT(search(7), ElementsAre("native stack -> entry"));
}

TEST(NativeSearch, WeakWordsExplainOnlyWhatNothingElseDoes) {
  SearchedProcess p;
  const Address table = p.chain(p.object("shared"));
  p.owner("observer", table, true);
  p.owner("keeper", p.chain(p.object("private")), true);
  p.process.put(p.stack_pointer, p.chain(table, 20));
  EXPECT_THAT(p.search(), ElementsAre("keeper -> private", "native stack -> shared"));
}

TEST(NativeSearch, AThreadHoldsItsRegistersAndItsStackFromTheRedZoneUp) {
  const auto search = [](const Architecture& architecture) {
    SearchedProcess p(architecture);
    p.process.put(p.stack_pointer, p.object("live"));
    p.process.put(p.stack_pointer - 128, p.object("just below"));
    p.process.put(p.stack_pointer - 136, p.object("dead"));
    p.conditions.threads[0].values = {p.object("in a register")};
    return p.search();
  };
  EXPECT_THAT(search(kX64), ElementsAre("native stack -> just below", "native stack -> live",
                                        "native stack -> in a register", "lost dead"));
  EXPECT_THAT(search(kWideArchitecture),
              ElementsAre("native stack -> live", "native stack -> in a register",
                          "lost just below", "lost dead"));
}

TEST(NativeSearch, APointerHasAsManyBitsAsTheArchitectureSays) {
  const auto search = [](const Architecture& architecture) {
    SearchedProcess p(architecture, Address{0xFFFF'0000'0000});
    p.process.put(p.variables, p.chain(p.object("entry")));
    return p.search();
  };
  EXPECT_THAT(search(kWideArchitecture), ElementsAre("libcache.so -> entry"));
  EXPECT_THAT(search(kX64), ElementsAre("lost entry"));
}

TEST(NativeSearch, AStackSlotIsStaleIfItsObjectIsLikeTwoLostOnes) {
  SearchedProcess p;
  p.process.put_words(p.stack_pointer, {raw(p.storage("latest")), raw(p.object("unlike"))});
  p.storage("first");
  EXPECT_THAT(p.search(),
              ElementsAre("native stack -> latest", "native stack -> unlike", "lost first"));
  p.storage("second");
  EXPECT_THAT(p.search(),
              ElementsAre("native stack -> unlike", "lost latest", "lost first", "lost second"));
}

TEST(NativeSearch, ALonePointerInABlockIsStaleIfItsObjectIsLikeTwoLostOnes) {
  SearchedProcess p;
  p.process.put_words(p.variables,
                      {raw(p.storage("in a variable")), raw(p.chain(p.storage("in padding")))});
  p.storage("first");
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> in a variable", "libcache.so -> in padding",
                                      "lost first"));
  p.storage("second");
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> in a variable", "lost in padding",
                                      "lost first", "lost second"));
}

TEST(NativeSearch, OneLostObjectMakesASeriesWithTwoThatOnlyDoubtfulPointersHold) {
  SearchedProcess p;
  p.process.put(p.stack_pointer, p.storage("on the stack"));
  p.process.put(p.variables, p.chain(p.storage("in padding")));
  EXPECT_THAT(p.search(), ::testing::UnorderedElementsAre("native stack -> on the stack",
                                                          "libcache.so -> in padding"));
  p.storage("first");
  EXPECT_THAT(p.search(), ElementsAre("lost on the stack", "lost in padding", "lost first"));
}

TEST(NativeSearch, ASlotOfARunningFrameIsADoubtfulPointer) {
  SearchedProcess p;
  p.frame("frame", p.storage("in a slot"));
  p.storage("first");
  EXPECT_THAT(p.search(), ElementsAre("frame -> in a slot", "lost first"));
  p.process.put(p.stack_pointer, p.storage("on the stack"));
  EXPECT_THAT(p.search(),
              ::testing::IsSupersetOf({"lost in a slot", "lost first", "lost on the stack"}));
}

TEST(NativeSearch, ALonePointerInALibrarysVectorIsStaleToo) {
  SearchedProcess p;
  const Address elements = p.heap.allocate(64);
  p.process.put(elements, p.storage("in an element"));
  p.process.put_words(p.variables, {raw(elements), raw(elements + 32), raw(elements + 64)});
  p.storage("first");
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> in an element", "lost first"));
  p.storage("second");
  EXPECT_THAT(p.search(), ElementsAre("lost in an element", "lost first", "lost second"));
}

TEST(NativeSearch, ADeadObjectKeepsADisputedBlockIfAnotherInstanceOwnsItsLike) {
  SearchedProcess p;
  const Address disputed = p.chain(p.object("hook"));
  p.dead_owner("first", p.chain(disputed));
  p.process.put(p.variables, p.chain(disputed, 2));
  EXPECT_THAT(p.search(), ::testing::Contains("shared C++ object -> hook"));
  p.dead_owner("second", p.chain(p.object("other hook"), 2));
  EXPECT_THAT(p.search(), ::testing::IsSupersetOf({"first -> hook", "second -> other hook"}));
}

TEST(NativeSearch, ANearerLivePointerDoesNotTakeABlockFromItsDeadOwner) {
  SearchedProcess p;
  const Address disputed = p.chain(p.chain(p.object("bucket")));
  p.dead_owner("first", p.chain(disputed));
  p.owner("stale", disputed);
  EXPECT_THAT(p.search(), ElementsAre("stale -> bucket"));
  p.dead_owner("second", p.chain(p.object("other bucket"), 3));
  EXPECT_THAT(p.search(), ElementsAre("first -> bucket", "second -> other bucket"));
}

TEST(NativeSearch, ALinkFromANeighboursBlockDoesNotTakeItFromALiveInstanceOfTheSameClass) {
  SearchedProcess p;
  const Address entry = p.chain(p.object("constant"));
  p.wrapper("live", entry);
  p.dead_owner("neighbour", p.chain(entry));
  p.dead_owner("third", p.chain(p.object("other constant"), 2));
  EXPECT_THAT(p.search(), ElementsAre("live -> constant", "third -> other constant"));
}

TEST(NativeSearch, ASharedPointerIsBelievedBeforeANearerRawOne) {
  SearchedProcess p;
  const Address counts = p.heap.allocate(64), object = counts + 16;
  p.process.put(counts, p.variables);  // stands for a vtable
  p.process.put(counts + 8, uint64_t{0x1'0000'0001});
  p.process.put(object, p.object("value"));
  const Address shared_ptr = p.heap.allocate(64);
  p.process.put(shared_ptr + 16, object);
  p.process.put(shared_ptr + 24, counts);
  p.owner("cache", p.chain(shared_ptr, 3));
  p.owner("stale", p.chain(object));
  EXPECT_THAT(p.search(), ElementsAre("cache -> value"));
}

TEST(NativeSearch, ABindingLibrarysTableOfInstancesOwnsNothing) {
  SearchedProcess p;
  const Address instance = p.object("instance");
  p.process.put(instance + 16, uint32_t{24});  // where nanobind has put the C++ object
  p.process.put(p.variables + 8, instance);
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> instance"));
  p.process.put(p.variables, instance + 24);
  EXPECT_THAT(p.search(), ElementsAre("lost instance"));
}

TEST(NativeSearch, TheInterpretersArrayOfSpareListsOwnsNothing) {
  SearchedProcess p;
  const Address state = p.variables + 1024;
  p.interpreter.runtime = p.variables;
  p.process.put(p.variables + p.interpreter.layout->first_interpreter, state);
  const Address list = p.object("list", 1, Shape::List);
  p.process.put_words(state + 4096, {raw(list), raw(p.heap.allocate())});
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> list"));
  p.process.put(state + 4096 + 16, p.heap.allocate());
  EXPECT_THAT(p.search(), ElementsAre("lost list"));
}

TEST(NativeSearch, WhatIsPastTheEndOfAVectorYieldsToAnyOtherPointer) {
  SearchedProcess p;
  const Address elements = p.heap.allocate(56), popped = p.object("popped");
  p.process.put_words(elements, {raw(p.object("element")), raw(popped)});
  p.process.put_words(p.variables, {raw(elements), raw(elements) + 8, raw(elements) + 56});
  p.process.put(p.stack_pointer, popped);
  EXPECT_THAT(p.search(), ElementsAre("libcache.so -> element", "native stack -> popped"));
}

TEST(NativeSearch, NothingIsLostUnlessTheWholeProcessWasSearched) {
  SearchedProcess p;
  p.object("leaked");
  p.conditions.threads.clear();
  EXPECT_THAT(p.search(), ElementsAre("The threads' registers could not be read, so leaked "
                                      "reference counts are not reported."));
  p.conditions.has_gaps = true;
  EXPECT_THAT(p.search(), ElementsAre("Some of the process is missing, so leaked reference counts "
                                      "are not reported."));
}

}  // namespace
}  // namespace unpin::testing
