#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/queries/buffer_list.h"
#include "capture/cpp/rtti.h"
#include "heap.h"

namespace unpin::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

NodeId in_cpp(Heap& heap, NodeId holder, const std::string& name, NodeId target) {
  return heap.edge(holder, LabelKind::Fixed, name, target, LabelFlag::Hidden);
}

void lose(Heap& heap, NodeId node) {
  heap.hold_natively(node);
  heap.mark(node, NodeFlag::Lost);
}

TEST(LostCounts, AreGroupedByClassWithWhatOnlyTheyPin) {
  Heap heap;
  const NodeId shared = heap.global("WEIGHT", heap.tensor(64 * kMiB));
  for (int row = 0; row < 3; ++row) {
    const NodeId list = heap.list();
    lose(heap, list);
    heap.append(list, heap.tensor(2 * kMiB));
    heap.append(list, shared);
  }
  lose(heap, heap.tensor(kMiB));

  const Diagnosis found(heap);
  EXPECT_EQ(found.first().kind, Kind::Refcount);
  EXPECT_EQ(found.first().verdict, Verdict::Leak);
  EXPECT_EQ(found.first().bytes, 6 * kMiB);
  EXPECT_EQ(found.first().instances, 3);
  EXPECT_THAT(found.advice(), HasSubstr("each list and never released it"));
  EXPECT_EQ(found.report.findings.at(1).bytes, kMiB);
  EXPECT_EQ(found.report.findings.at(2).fixes.at(0).frees_bytes, 0);
  EXPECT_EQ(found.report.accounting.lost_references, 4);
}

TEST(LostCounts, OfAFewSmallObjectsAreFoldedAndNeverFailACheck) {
  Heap heap;
  lose(heap, heap.list());
  const Diagnosis found(heap);
  EXPECT_TRUE(found.report.findings.empty());
  EXPECT_EQ(found.report.folded.lost_counts, 1);

  const Diagnosis all(heap, {.all = true});
  EXPECT_EQ(all.first().kind, Kind::Refcount);
  EXPECT_FALSE(all.report.has_leak());
}

TEST(Accounting, BytesBehindAnUnknownOwnerAreNotExplained) {
  Heap heap;
  heap.global("KNOWN", heap.tensor(3 * kMiB));
  heap.hold_natively(heap.tensor(kMiB));
  const Accounting sum = Diagnosis(heap).report.accounting;
  EXPECT_EQ(sum.explained_bytes, 3 * kMiB);
  EXPECT_EQ(sum.references - sum.explained_references, 1);
}

TEST(Autograd, ALongChainIsOnePartOfAPathAndTheSmallTensorsHolderIsBlamed) {
  Heap heap;
  const NodeId meter = heap.global("METER", heap.object("Meter"));
  NodeId node = in_cpp(heap, heap.set(meter, "total", heap.tensor(4)), "grad_fn",
                       heap.builtin("AddBackward0", Shape::Backward));
  for (int step = 1; step < 4000; ++step)
    node = in_cpp(heap, node, "next_functions", heap.builtin("AddBackward0", Shape::Backward));
  node = in_cpp(heap, node, "next_functions", heap.builtin("ReluBackward0", Shape::Backward));
  in_cpp(heap, node, "_saved_result", heap.tensor(8 * kMiB));

  const Diagnosis found(heap);
  EXPECT_THAT(found.labels(), ElementsAre("Meter.total"));
  EXPECT_EQ(found.first().verdict, Verdict::Suspect);
  EXPECT_THAT(found.advice(), HasSubstr("x.detach()"));
  Progress progress;
  RetentionGraph retention(found.snapshot, progress);
  EXPECT_EQ(list_buffers(retention, kMiB, 1).rows.at(0).owner,
            "__main__.METER.total.grad_fn → AddBackward0 × 4,000 → ReluBackward0._saved_result");
}

TEST(Builder, LateEdgesFollowTheirHoldersOwn) {
  SnapshotBuilder builder;
  const ClassId type = builder.draft().classes.add({});
  const LabelId label = builder.label(LabelKind::Item);
  for (uint32_t node = 0; node < 4; ++node) builder.add_node(Address{node}, type, 0);
  for (const uint32_t target : {1, 2, 3}) {
    builder.add_edge(NodeId{target}, label);
    builder.close_node();
  }
  builder.insert_edges({{NodeId{3}, NodeId{0}, label},
                        {NodeId{0}, NodeId{3}, label},
                        {NodeId{0}, NodeId{2}, label},
                        {NodeId{2}, NodeId{1}, label}});
  const Snapshot snapshot = std::move(builder).finish();
  std::vector<std::vector<uint32_t>> targets;
  for (const NodeId node : snapshot.nodes()) {
    targets.emplace_back();
    for (const EdgeId edge : snapshot.edges(node))
      targets.back().push_back(raw(snapshot.target[edge]));
  }
  EXPECT_EQ(targets, (std::vector<std::vector<uint32_t>>{{1, 3, 2}, {2}, {3, 1}, {0}}));
}

TEST(CppNames, LoseTheirNamespacesButNotThoseOfTheirArguments) {
  EXPECT_EQ(cpp::demangle("N10tensorflow12_GLOBAL__N_16BufferIfEE"), "tensorflow::Buffer<float>");
  EXPECT_EQ(cpp::without_namespaces("a::b::Box<c::D>"), "Box<c::D>");
  EXPECT_EQ(cpp::first_template_argument("Box<Pair<A, B>, C>"), "Pair<A, B>");
}

}  // namespace
}  // namespace unpin::testing
