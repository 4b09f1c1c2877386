#include <gmock/gmock.h>

#include <functional>

#include "heap.h"
#include "report/steps_report.h"
#include "snapshot/gpu_state.h"

namespace unpin::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

/// A Heap gives out the same addresses in every snapshot, so all of them are reused.
struct Steps {
  Steps(
      uint64_t count, const std::function<void(Heap&, uint64_t)>& fill,
      const std::function<void(Snapshot&)>& amend = [](Snapshot&) {}) {
    Progress progress;
    for (uint64_t step = 1; step <= count; ++step) {
      Heap heap;
      fill(heap, step);
      Snapshot snapshot = heap.finish();
      amend(snapshot);
      series.add(std::make_shared<const Snapshot>(std::move(snapshot)),
                 {.number = step, .is_warmup = step == 1}, progress);
    }
    report = judge_growth(series, {}, progress);
  }

  const Finding& first() const { return report.findings.at(0); }

  Series series;
  GrowthReport report;
};

void keep(Heap& heap, const std::string& name, uint64_t count, const std::string& device = "cpu") {
  const NodeId list = heap.registry(name, heap.list());
  for (uint64_t index = 0; index < count; ++index) heap.append(list, heap.tensor(4 * kMiB, device));
}

TEST(Growth, AddressesThatChangeHandsDoNotMoveTheBlame) {
  const Steps steps(4, [](Heap& heap, uint64_t step) {
    keep(heap, "KEPT", step);
    keep(heap, "RECENT", 5);
  });
  EXPECT_EQ(holder_of(steps.first()), "__main__.KEPT[*]");
  EXPECT_EQ(steps.first().verdict, Verdict::Leak);
  EXPECT_EQ(steps.first().growth->bytes, 4 * kMiB);
  EXPECT_EQ(steps.report.findings.at(1).verdict, Verdict::Held);
}

TEST(Growth, ARepeatedStepIsJudgedLikeItsSnapshotAddedAgain) {
  const auto report = [](bool repeats, uint64_t warmup) {
    Progress progress;
    Series series;
    uint64_t number = 0, last = 0;
    for (const uint64_t count : {1, 1, 2, 2, 3, 3, 4, 4, 5}) {
      ++number;
      const Step step{.number = number, .is_warmup = number <= warmup};
      if (std::exchange(last, count) == count && repeats) {
        series.repeat(step);
        continue;
      }
      Heap heap;
      keep(heap, "KEPT", count);
      series.add(std::make_shared<const Snapshot>(heap.finish()), step, progress);
    }
    StepsReport judged{judge_growth(series, {}, progress)};
    for (Step& step : judged.steps) step.is_repeat = false;
    EXPECT_EQ(judged.findings.at(0).verdict, Verdict::Leak);
    return to_json(series.last(), judged);
  };
  EXPECT_EQ(report(true, 1), report(false, 1));
  EXPECT_EQ(report(true, 2), report(false, 2));
}

TEST(Growth, OneSnapshotThatNamesAnotherHolderDoesNotHideALeak) {
  const Steps steps(
      5, [](Heap& heap, uint64_t step) { keep(heap, step == 3 ? "OTHER" : "KEPT", step); });
  EXPECT_EQ(steps.first().growth->trend, Trend::EveryStep);
  EXPECT_EQ(steps.first().growth->bytes, 4 * kMiB);
}

TEST(Growth, SaysWhenADeviceOfKnownSizeIsFull) {
  const Steps steps(
      4, [](Heap& heap, uint64_t step) { keep(heap, "KEPT", step, "cuda:0"); },
      [](Snapshot& snapshot) {
        snapshot.gpu = std::make_shared<const GpuState>(
            GpuState{.boards = {{.device = "cuda:0", .total_bytes = 400 * kMiB}}});
      });
  EXPECT_EQ(steps.first().growth->steps_until_full, 96);
  EXPECT_THAT(to_text(steps.series.last(), StepsReport{steps.report}, Colour::Off),
              HasSubstr("cuda:0 is full in about 96 steps"));
  const Steps unknown(4, [](Heap& heap, uint64_t step) { keep(heap, "KEPT", step, "cuda:0"); });
  EXPECT_EQ(unknown.first().growth->steps_until_full, std::nullopt);
}

TEST(Growth, CopyingTheViewsIsNotSaidToStopTheirContainerGrowing) {
  const Steps steps(4, [](Heap& heap, uint64_t step) {
    const NodeId samples = heap.registry("SAMPLES", heap.list());
    for (uint64_t index = 0; index < step; ++index)
      heap.append(samples, heap.view(heap.tensor(4 * kMiB), 4096));
  });
  EXPECT_THAT(
      steps.first().fixes.at(0).advice,
      HasSubstr("clone(). That makes each entry smaller, but __main__.SAMPLES still grows"));
}

TEST(Growth, GrowthThatNoHolderExplainsIsAWarning) {
  const Steps steps(4, [](Heap& heap, uint64_t step) {
    for (uint64_t index = 0; index < step; ++index)
      heap.global(std::string(index + 1, 'x'), heap.tensor(4 * kMiB));
  });
  EXPECT_THAT(steps.report.warnings, Contains(HasSubstr("Buffers grow by 4.0 MiB a step")));
}

}  // namespace
}  // namespace unpin::testing
