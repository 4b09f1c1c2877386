#include <gmock/gmock.h>

#include "heap.h"
#include "report/text/text_report.h"

namespace unpin::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

/// A library's recursive closure, with a callback of the user's hanging off it.
NodeId add_walk(Heap& heap, const std::string& callback) {
  const NodeId visit = heap.function("walk.<locals>.visit", Origin::Library);
  heap.capture(visit, "visit", visit);
  return heap.capture(visit, "accept", heap.function(callback));
}

NodeId add_self_cycle(Heap& heap, const std::string& type) {
  const NodeId node = heap.object(type);
  return heap.set(node, "me", node);
}

TEST(Cycles, RendersTheCycleTheBridgeAndTheFixes) {
  Heap heap;
  for (int call = 0; call < 2; ++call) {
    heap.append(heap.capture(add_walk(heap, "step.<locals>.<lambda>"), "batch", heap.list()),
                heap.tensor(4 * kMiB, "cuda:0"));
  }
  heap.site("step.<locals>.<lambda>",
            {.line = 12,
             .space = Namespace::Captured,
             .action = SiteAction::Capture,
             .flags = SiteFlag::IdentityOnly},
            "batch");
  const Diagnosis found(heap);
  EXPECT_EQ(to_text(found.snapshot, found.report, Colour::Off), R"(Found 1 leak: 8.0 MiB leaked.
cuda:0  8.0 MiB in 2 buffers, all of it leaked

#1 LEAK  8.0 MiB on cuda:0 · dead cycle × 2 · freed only when the garbage collector next runs
   Fix 1 frees 8.0 MiB: <lambda> captures batch
     Stop capturing batch: <lambda> only compares its identity, so capture id(batch) instead.
     at train.py:12
   How it is held:
   ╭▶ function walk.<locals>.visit                  library/core.py:10
   ╰──┤ captures visit
      │ captures accept
      function step.<locals>.<lambda>               train.py:10
      ✂ captures batch
      list[1]
      │ [0]
      Tensor float32[1048576]                       4.0 MiB on cuda:0
   Why (observed):
     The closure only compares the identity of what it captures.
   Fix 2 frees 8.0 MiB: visit captures visit
     visit is in its own closure: set visit = None once walk is done with it, or move it to
     module level.
     at /env/site-packages/library/core.py:10
   Fix 3 frees 8.0 MiB: visit captures accept
     Stop capturing accept in visit: pass it as an argument, or capture only what is needed of
     it.
     at /env/site-packages/library/core.py:10

Python 3.12.0 · 17 objects
Explained: unpin found the holder of 100% of references and 100% of buffer bytes.
)");
}

TEST(Cycles, OneLibraryCycleIsHarmlessInOnePlaceAndTwoLeaksInOthers) {
  Heap heap;
  add_walk(heap, "harmless");
  heap.capture(add_walk(heap, "first"), "batch", heap.tensor(2 * kMiB));
  heap.capture(add_walk(heap, "second"), "batch", heap.tensor(kMiB));
  const Diagnosis found(heap);
  ASSERT_EQ(found.report.findings.size(), 2);
  EXPECT_THAT(found.labels(0), ElementsAre("visit captures visit"));
  EXPECT_THAT(found.labels(0, 1), ElementsAre("first captures batch"));
  EXPECT_THAT(found.labels(1, 1), ElementsAre("second captures batch"));
  EXPECT_NE(found.first().signature, found.report.findings[1].signature);
  EXPECT_EQ(found.report.folded.empty_cycles, 1);
}

TEST(Cycles, AWeightThatTheModelAlsoHoldsIsNotCounted) {
  Heap heap;
  const NodeId trial = add_self_cycle(heap, "Trial");
  heap.set(trial, "weight", heap.global("WEIGHT", heap.tensor(8 * kMiB)));
  heap.set(trial, "batch", heap.tensor(2 * kMiB));
  const Diagnosis found(heap);
  EXPECT_EQ(found.first().bytes, 2 * kMiB);
  EXPECT_EQ(found.first().fixes[0].frees_bytes, 2 * kMiB);
}

TEST(Cycles, ViewsOfOneStorageCountOnce) {
  Heap heap;
  const NodeId trial = add_self_cycle(heap, "Trial");
  heap.set(trial, "half", heap.view(heap.set(trial, "whole", heap.tensor(8 * kMiB)), 4 * kMiB));
  EXPECT_EQ(Diagnosis(heap).first().bytes, 8 * kMiB);
}

TEST(Cycles, BackPointersAreCutBeforeTheOwnerEvenIfThatTakesTwo) {
  Heap heap;
  const NodeId loop = heap.object("Loop");
  const NodeId plugins = heap.set(loop, "plugins", heap.list());
  heap.set(heap.append(plugins, heap.object("Saver")), "loop", loop);
  heap.set(heap.append(plugins, heap.object("Timer")), "loop", loop);
  heap.set(loop, "weights", heap.tensor(kMiB));
  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), UnorderedElementsAre("Saver.loop", "Timer.loop"));
  EXPECT_THAT(found.labels(0, 1), ElementsAre("Loop.plugins[*]"));
}

TEST(Cycles, SaysWhenTheClassLacksAWeakrefSlot) {
  Heap heap;
  const NodeId older = heap.object("Cell", Origin::User, ClassFlag::HasSlots);
  heap.set(heap.set(older, "after", heap.object("Cell")), "previous", older);
  heap.set(older, "data", heap.tensor(kMiB));
  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), ElementsAre("Cell.previous"));
  EXPECT_THAT(found.advice(), HasSubstr("Cell lacks '__weakref__'"));
}

TEST(Cycles, TwoCyclesThatShareATensorAreOneFinding) {
  Heap heap;
  const NodeId shared = heap.tensor(kMiB);
  heap.set(add_self_cycle(heap, "Reader"), "data", shared);
  heap.set(add_self_cycle(heap, "Writer"), "data", shared);
  EXPECT_THAT(Diagnosis(heap).labels(), UnorderedElementsAre("Reader.me", "Writer.me"));
}

TEST(Cycles, AnEdgeThatTheCollectorCannotSeeMakesItUncollectable) {
  Heap heap;
  const NodeId weight = heap.tensor(kMiB);
  heap.set(heap.edge(weight, LabelKind::Attribute, "grad", heap.tensor(kMiB), LabelFlag::Hidden),
           "source", weight);
  const Diagnosis found(heap);
  EXPECT_EQ(found.first().kind, Kind::Uncollectable);
  EXPECT_EQ(found.first().bytes, 2 * kMiB);
}

TEST(Cycles, AFrozenCycleIsUncollectable) {
  Heap heap;
  const NodeId trial = add_self_cycle(heap, "Trial");
  heap.set(trial, "batch", heap.tensor(kMiB));
  heap.mark(trial, NodeFlag::Frozen);
  EXPECT_EQ(Diagnosis(heap).first().kind, Kind::Uncollectable);
}

TEST(Cycles, AnUnexplainedReferenceIsARootAndNeverALeak) {
  Heap heap;
  const NodeId trial = add_self_cycle(heap, "Trial");
  heap.set(trial, "batch", heap.tensor(kMiB));
  heap.hold_natively(trial);
  const Diagnosis found(heap);
  EXPECT_EQ(found.first().verdict, Verdict::Held);
  EXPECT_EQ(found.first().traces[0].from, Trace::From::NativeCode);
}

TEST(Cycles, MoreEdgesThanOwnersIsNeverALeakEither) {
  Heap heap;
  const NodeId trial = add_self_cycle(heap, "Trial");
  heap.set(trial, "again", trial);
  heap.set(trial, "batch", heap.tensor(kMiB));
  heap.miscount(trial);
  EXPECT_FALSE(Diagnosis(heap).report.has_leak());
}

TEST(Cycles, AWeakReferenceDoesNotHold) {
  Heap heap;
  const NodeId trial = add_self_cycle(heap, "Trial");
  heap.set(trial, "batch", heap.tensor(kMiB));
  heap.weak_reference(heap.global("WATCHER", heap.object("Watcher")), "seen", trial);
  EXPECT_TRUE(Diagnosis(heap).report.has_leak());
}

TEST(Cycles, TheValueOfADeadWeakKeyIsDeadToo) {
  Heap heap;
  heap.insert_weakly(heap.global("NOTES", heap.dict()), add_self_cycle(heap, "Trial"),
                     heap.tensor(kMiB));
  const Diagnosis found(heap);
  EXPECT_EQ(found.first().kind, Kind::Cycle);
  EXPECT_THAT(found.labels(), ElementsAre("Trial.me"));
}

TEST(Cycles, ATangleIsLeftByItsWayOut) {
  Heap heap;
  const NodeId hub = heap.object("Hub");
  for (int spoke = 0; spoke < 30; ++spoke) heap.set(hub, "self" + std::to_string(spoke), hub);
  heap.set(hub, "batch", heap.tensor(kMiB));
  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), ElementsAre("Hub.batch"));
  EXPECT_EQ(found.first().fixes[0].frees_bytes, kMiB);
}

TEST(Noise, SmallAndEmptyCyclesFoldAndNeverFailTheCheck) {
  Heap heap;
  heap.set(add_self_cycle(heap, "Small"), "data", heap.tensor(kMiB - 4));
  for (int count = 0; count < 1000; ++count) add_self_cycle(heap, "Empty");
  const Diagnosis folded(heap);
  EXPECT_TRUE(folded.report.findings.empty());
  EXPECT_EQ(folded.report.folded.bytes, kMiB - 4);
  EXPECT_EQ(folded.report.folded.empty_cycles, 1000);

  const Diagnosis all(heap, {.all = true});
  ASSERT_EQ(all.report.findings.size(), 2);
  EXPECT_EQ(all.report.findings[1].instances, 1000);
  EXPECT_FALSE(all.report.has_leak());
  EXPECT_TRUE(Diagnosis(heap, {.min_bytes = kMiB / 2}).report.has_leak());
}

TEST(Ranking, LeaksThenSuspectsThenOwnersThenPlainObjects) {
  Heap heap;
  for (int count = 0; count < 20000; ++count) add_self_cycle(heap, "Plain");
  heap.global("MODEL", heap.tensor(64 * kMiB, "cuda:0"));
  const NodeId outputs = heap.registry("OUTPUTS", heap.list());
  for (int count = 0; count < 3; ++count) heap.append(outputs, heap.tensor(8 * kMiB));
  heap.set(add_self_cycle(heap, "OnHost"), "data", heap.tensor(4 * kMiB));
  heap.set(add_self_cycle(heap, "OnDevice"), "data", heap.tensor(2 * kMiB, "cuda:0"));
  const Diagnosis found(heap);
  std::vector<std::string> order;
  order.reserve(found.report.findings.size());
  for (size_t index = 0; index < found.report.findings.size(); ++index)
    order.push_back(found.labels(index)[0]);
  EXPECT_THAT(order, ElementsAre("OnDevice.me", "OnHost.me", "__main__.OUTPUTS[*]",
                                 "__main__.MODEL", "Plain.me"));
}

TEST(Signature, DependsOnNamesAndNotOnAddressesOrCounts) {
  const auto signature = [](int padding, int instances) {
    Heap heap;
    for (int count = 0; count < padding; ++count)
      heap.global("X" + std::to_string(count), heap.object("Other"));
    for (int count = 0; count < instances; ++count)
      heap.set(add_self_cycle(heap, "Trial"), "batch", heap.tensor(kMiB));
    return Diagnosis(heap).first().signature;
  };
  EXPECT_EQ(signature(0, 1), signature(7, 5));
}

}  // namespace
}  // namespace unpin::testing
