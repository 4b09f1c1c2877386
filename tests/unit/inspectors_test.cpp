#include <gmock/gmock.h>

#include "analysis/diagnosis/inspector.h"
#include "analysis/diagnosis/verdict.h"
#include "heap.h"

namespace unpin::testing {
namespace {

std::vector<std::string> sentences_for(const FixEdge& edge) {
  std::vector<std::string> sentences;
  sentences.reserve(edge.evidence.size());
  for (const Evidence& evidence : edge.evidence) sentences.push_back(evidence.sentence);
  return sentences;
}

TEST(Inspectors, OneCanBeAskedAlone) {
  Heap heap;
  const NodeId parent = heap.object("Tree"), other = heap.object("Tree");
  const NodeId first = heap.object("Leaf"), second = heap.object("Leaf");
  const Snapshot snapshot = heap.finish();
  const auto ask = [&](const std::vector<CycleEdges::Ends>& instances) {
    return inspectors::kSharedTarget.on_cycle({snapshot, {}, {}, instances});
  };
  EXPECT_FALSE(ask({{first, parent}, {second, other}}));
  const std::optional<Evidence> shared = ask({{first, parent}, {second, parent}});
  ASSERT_TRUE(shared);
  EXPECT_EQ(shared->weight, 4);
  EXPECT_EQ(shared->reason, nullptr);
}

TEST(Inspectors, AFindingKeepsTheSignsThatChoseItsBackPointer) {
  Heap heap;
  const NodeId tree = heap.object("Tree");
  const NodeId leaves = heap.set(tree, "leaves", heap.list());
  for (int leaf = 0; leaf < 2; ++leaf)
    heap.set(heap.append(leaves, heap.object("Leaf")), "tree", tree);
  heap.set(tree, "data", heap.tensor(4 * kMiB));
  const Diagnosis found(heap);

  const FixEdge& edge = *found.first().first_edge();
  EXPECT_EQ(edge.edges.label, "Leaf.tree");
  EXPECT_THAT(sentences_for(edge),
              ::testing::ElementsAre("Several holders point at the same object.",
                                     "Its target is older than its holder."));
  EXPECT_EQ(edge.edit.kind, EditKind::WeakenReference);
  EXPECT_EQ(edge.edit.variable, "tree");
}

TEST(Inspectors, TheHeaviestEvidenceOnAPathComesFirst) {
  Heap heap;
  const NodeId kept = heap.registry("KEPT", heap.list());
  for (int step = 0; step < 3; ++step) heap.append(kept, heap.view(heap.tensor(4 * kMiB), 16));
  const Diagnosis found(heap);

  const FixEdge& edge = *found.first().first_edge();
  EXPECT_THAT(
      sentences_for(edge),
      ::testing::ElementsAre("The views that are held cover at most a quarter of the buffer.",
                             "3 of its entries lead to the memory.",
                             "The program adds to it after its holder is built."));
  EXPECT_EQ(edge.edit.kind, EditKind::CopyView);
  EXPECT_EQ(edge.edit.container, "__main__.KEPT");
}

TEST(Inspectors, AClassIsNotTakenForALibrarysByItsName) {
  Heap heap;
  const NodeId shell = heap.global("SHELL", heap.object("InteractiveShell"));
  const NodeId table = heap.set(shell, "user_ns_hidden", heap.dict());
  heap.insert(table, heap.text("result"), heap.tensor(4 * kMiB));
  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), ::testing::ElementsAre("__main__.SHELL"));
  EXPECT_EQ(found.advice(), "If it is no longer needed, drop __main__.SHELL.");
}

TEST(Verdicts, FollowKindShapeAndGrowth) {
  Heap heap;
  const NodeId node = heap.object("Batch");
  const Snapshot snapshot = heap.finish();
  const auto verdict = [&](Kind kind, bool looks_like_a_leak, std::optional<Trend> trend,
                           StepsSeen steps = {}) {
    Finding finding{.kind = kind,
                    .looks_like_a_leak = looks_like_a_leak,
                    .targets = {node},
                    .fixes = {{.edges = {{.reason = &reasons::kEntries}}}}};
    if (trend) finding.growth = {.trend = *trend};
    return verdict_on(snapshot, finding, steps);
  };
  EXPECT_EQ(verdict(Kind::Cycle, false, {}), Verdict::Leak);
  EXPECT_EQ(verdict(Kind::Refcount, false, Trend::Flat), Verdict::Leak);
  EXPECT_EQ(verdict(Kind::Retained, false, {}), Verdict::Held);
  EXPECT_EQ(verdict(Kind::Retained, true, {}), Verdict::Suspect);
  EXPECT_EQ(verdict(Kind::Retained, false, Trend::EveryStep), Verdict::Leak);
  EXPECT_EQ(verdict(Kind::Retained, true, Trend::Flat, {1}), Verdict::Suspect);
  EXPECT_EQ(verdict(Kind::Retained, true, Trend::Flat, {2}), Verdict::Held);
  EXPECT_EQ(verdict(Kind::Retained, false, Trend::EndsWithCall, {3, false}), Verdict::Suspect);
  EXPECT_EQ(verdict(Kind::Retained, false, Trend::EndsWithCall, {3, true}), Verdict::Held);
}

}  // namespace
}  // namespace unpin::testing
