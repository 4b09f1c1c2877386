// When the sampler stops a program for a snapshot.
#include "capture/sampler/peak_watch.h"

#include <gtest/gtest.h>

#include "heap.h"

namespace unpin::sampler {
namespace {

using unpin::testing::kMiB;

class Job {
 public:
  void allocate(uint64_t bytes, uint64_t place) {
    level_ += bytes;
    const PeakWatch::Verdict verdict = watch.allocate(bytes, place);
    recurrences += int{verdict.has_recurred};
    if (!verdict.wants_snapshot) return;
    ++snapshots;
    best = level_;
  }

  void free(uint64_t bytes) {
    level_ -= bytes;
    watch.free(bytes);
  }

  /// Each layer keeps an activation, and frees a temporary on the way.
  void step(uint64_t activation, uint64_t layers = 48) {
    for (uint64_t layer = 0; layer < layers; ++layer) {
      allocate(activation, 1);
      allocate(2 * activation, 2);
      free(2 * activation);
    }
    allocate(3 * activation, 3);
    free((layers + 3) * activation);
  }

  PeakWatch watch;
  int snapshots = 0;
  int recurrences = 0;
  uint64_t best = 0;

 private:
  uint64_t level_ = 0;
};

TEST(PeakWatch, MissesLittleOfAPeakThatHappensOnce) {
  Job job;
  for (uint64_t block = 0; block < 80'000; ++block) job.allocate(kMiB, block);
  EXPECT_GE(job.best, job.watch.high() * 4 / 5 - 8 * kMiB);
  EXPECT_LT(job.snapshots, 45);
}

TEST(PeakWatch, MeetsThePeakOfALoopInItsSecondRoundAndThenRests) {
  for (const uint64_t weights : {100 * kMiB, 20'000 * kMiB}) {
    Job job;
    job.allocate(weights, 0);
    job.step(20 * kMiB);
    EXPECT_EQ(job.recurrences, 0);
    job.step(20 * kMiB);
    EXPECT_EQ(job.best, job.watch.high());
    const int snapshots = job.snapshots;
    EXPECT_LT(snapshots, 20);
    for (int step = 0; step < 100; ++step) job.step(20 * kMiB);
    EXPECT_EQ(job.snapshots, snapshots);
    EXPECT_GT(job.recurrences, 10);
  }
}

TEST(PeakWatch, MeetsARecordThatALargerBatchSetsOnce) {
  Job job;
  for (const uint64_t size : {16, 12, 15, 18, 10, 14}) job.step(size * kMiB);
  EXPECT_EQ(job.best, job.watch.high());
}

TEST(PeakWatch, StopsEverMoreRarelyUnderALeak) {
  Job job;
  for (int step = 0; step < 5000; ++step) {
    job.allocate(4 * kMiB, 4);
    job.step(10 * kMiB);
  }
  EXPECT_LT(job.snapshots, 60);
}

}  // namespace
}  // namespace unpin::sampler
