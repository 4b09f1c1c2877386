#include <gmock/gmock.h>

#include "analysis/queries/what_if.h"
#include "heap.h"

namespace unpin::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

NodeId add_job(Heap& heap) {
  const NodeId job = heap.object("Job");
  heap.set(job, "weights", heap.tensor(kMiB));
  return job;
}

Result<WhatIfReport> cut(const Heap& heap, const std::vector<std::string>& names) {
  Progress progress;
  return what_if(heap.finish(), names, progress);
}

TEST(Retained, CutsTheContainerAndNotTheObjectsOwnData) {
  Heap heap;
  const NodeId jobs = heap.registry("JOBS", heap.list());
  for (int count = 0; count < 3; ++count) heap.append(jobs, add_job(heap));
  const Diagnosis found(heap);
  EXPECT_EQ(found.first().verdict, Verdict::Suspect);
  EXPECT_EQ(found.first().instances, 3);
  EXPECT_THAT(found.labels(), ElementsAre("__main__.JOBS[*]"));
  EXPECT_THAT(found.first().fixes[0].sites(), ElementsAre(Location{"train.py", 20}));
  EXPECT_THAT(found.labels(0, 1), ElementsAre("Job.weights"));
}

TEST(Retained, CutsTheListThatGrowsAndNotTheOneAboveIt) {
  Heap heap;
  const NodeId plugins = heap.registry("PLUGINS", heap.list());
  heap.set(heap.append(plugins, heap.object("Timer")), "start", heap.tensor(4));
  const NodeId history =
      heap.set(heap.append(plugins, heap.object("Logger")), "history", heap.list());
  heap.site("Logger.log", {.action = SiteAction::Add, .flags = SiteFlag::OnSelf}, "history");
  for (int count = 0; count < 3; ++count) heap.append(history, heap.tensor(kMiB));
  EXPECT_THAT(Diagnosis(heap).labels(), ElementsAre("Logger.history[*]"));
}

TEST(Retained, ABoundedContainerIsAnOwner) {
  Heap heap;
  const NodeId recent = heap.registry("RECENT", heap.builtin("deque", Shape::List));
  heap.mark(recent, NodeFlag::Bounded);
  for (int count = 0; count < 5; ++count) heap.append(recent, heap.tensor(kMiB));
  EXPECT_EQ(Diagnosis(heap).first().verdict, Verdict::Held);
}

TEST(Retained, NamesEveryHolderWhenOneAloneFreesNothing) {
  Heap heap;
  const NodeId queue = heap.registry("QUEUE", heap.list());
  const NodeId index = heap.registry("INDEX", heap.dict());
  for (int count = 0; count < 3; ++count)
    heap.insert(index, heap.text("job"), heap.append(queue, add_job(heap)));
  EXPECT_THAT(Diagnosis(heap).labels(),
              UnorderedElementsAre("__main__.QUEUE[*]", "__main__.INDEX[*]"));
  EXPECT_EQ(cut(heap, {"QUEUE"})->frees_bytes, 0);
  EXPECT_EQ(cut(heap, {"QUEUE"})->still_held_bytes, 3 * kMiB);
  EXPECT_EQ(cut(heap, {"QUEUE", "__main__.INDEX[*]"})->frees_bytes, 3 * kMiB);
}

TEST(Retained, SaysWhenACollectionIsNeededToo) {
  Heap heap;
  const NodeId job = heap.global("JOB", add_job(heap));
  heap.set(job, "me", job);
  const Diagnosis found(heap);
  EXPECT_TRUE(found.first().fixes[0].needs_collection);
  EXPECT_EQ(found.first().fixes[0].frees_bytes, kMiB);
  EXPECT_THAT(found.advice(), HasSubstr("gc.collect()"));
}

TEST(Retained, PromisesNothingThatNativeCodeAlsoHolds) {
  Heap heap;
  heap.hold_natively(heap.global("WEIGHT", heap.tensor(kMiB)));
  const Diagnosis found(heap);
  EXPECT_EQ(found.first().rest, HolderGroup::Rest::Native);
  EXPECT_EQ(found.first().fixes[0].frees_bytes, 0);
}

TEST(Retained, ASmallViewIsToldToClone) {
  Heap heap;
  heap.set(heap.global("STATS", heap.object("Stats")), "first_row",
           heap.view(heap.tensor(8 * kMiB), 4096));
  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), ElementsAre("Stats.first_row"));
  EXPECT_THAT(found.advice(), HasSubstr("clone()"));
}

TEST(Retained, ViewsThatTogetherCoverTheirBufferAreNot) {
  Heap heap;
  const NodeId flat = heap.tensor(8 * kMiB);
  const NodeId parts = heap.global("PARTS", heap.list());
  for (int count = 0; count < 8; ++count) heap.append(parts, heap.view(flat, kMiB));
  EXPECT_THAT(Diagnosis(heap).advice(), Not(HasSubstr("clone()")));
}

TEST(Retained, ALongChainIsFoldedAndNeedsNoRecursion) {
  Heap heap;
  NodeId state = heap.global("STATE", heap.object("State"));
  for (int count = 0; count < 100'000; ++count)
    state = heap.set(state, "before", heap.object("State"));
  heap.set(state, "hidden", heap.tensor(kMiB));
  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), ElementsAre("State.before"));
  ASSERT_EQ(found.first().traces[0].path.size(), 3);
  EXPECT_EQ(found.first().traces[0].path[1].repeats, 100'000);
}

TEST(WeakKeys, NamesTheKeyThatCannotBeWeaklyReferenced) {
  Heap heap;
  const NodeId modes = heap.registry("MODES", heap.dict());
  heap.insert(modes, heap.text("default"), heap.text("on"));
  heap.insert(modes, add_job(heap), heap.text("on"));
  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), ElementsAre("__main__.MODES[<key>]"));
  EXPECT_THAT(found.advice(), HasSubstr("WeakKeyDictionary"));
  EXPECT_THAT(found.advice(), HasSubstr("The str key 'default' cannot be weakly referenced"));
}

TEST(WeakKeys, WeakKeysAloneDoNotHelpWhenTheValueLeadsBack) {
  Heap heap;
  const NodeId job = add_job(heap);
  heap.set(heap.insert(heap.registry("PLANS", heap.dict()), job, heap.object("Plan")), "job", job);
  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), ElementsAre("__main__.PLANS[<key>]", "Plan.job"));
  EXPECT_THAT(found.advice(), HasSubstr("alone will not help"));
  EXPECT_EQ(cut(heap, {"__main__.PLANS[<key>]"})->frees_bytes, 0);
  EXPECT_EQ(cut(heap, {"__main__.PLANS[*]"})->frees_bytes, kMiB);
}

TEST(WeakKeys, FindsTheWayBackEvenWhenTheTensorHangsOffTheValue) {
  Heap heap;
  const NodeId layer = heap.object("Layer");
  const NodeId plan =
      heap.insert_weakly(heap.global("PLANS", heap.dict()), layer, heap.object("Plan"));
  heap.set(plan, "layer", layer);
  heap.set(plan, "workspace", heap.tensor(kMiB));
  const Diagnosis found(heap);
  EXPECT_EQ(found.first().kind, Kind::Retained);
  EXPECT_THAT(found.labels(), ElementsAre("Plan.layer"));
  EXPECT_FALSE(found.first().fixes[0].needs_collection);
}

TEST(WeakKeys, TheValueOfALiveKeyIsBlamedOnWhatHoldsTheKey) {
  Heap heap;
  heap.insert_weakly(heap.global("NOTES", heap.dict()), heap.global("LAYER", heap.object("Layer")),
                     heap.tensor(kMiB));
  const Diagnosis found(heap);
  EXPECT_EQ(found.first().verdict, Verdict::Held);
  EXPECT_THAT(found.labels(), ElementsAre("__main__.LAYER"));
}

TEST(WhatIf, AnEdgeThatLeadsToNoBufferFreesNothing) {
  Heap heap;
  heap.set(heap.global("CONFIG", heap.object("Config")), "names", heap.list());
  EXPECT_EQ(cut(heap, {"Config.names"})->frees_bytes, 0);
}

TEST(WhatIf, RefusesUnknownAndAmbiguousNames) {
  Heap heap;
  heap.global("A", add_job(heap));
  heap.set(heap.global("B", heap.object("Task")), "weights", heap.tensor(kMiB));
  EXPECT_THAT(cut(heap, {"weights"}).error().remedy, HasSubstr("Job.weights; Task.weights"));
  EXPECT_THAT(cut(heap, {"Job.weight"}).error().cause, HasSubstr("No edge"));
  EXPECT_THAT(cut(heap, {"Job.weight"}).error().remedy, HasSubstr("Job.weights"));
}

}  // namespace
}  // namespace unpin::testing
