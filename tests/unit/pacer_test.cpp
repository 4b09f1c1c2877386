#include <gmock/gmock.h>

#include "commands/run/pacer.h"
#include "launch/near_names.h"

namespace unpin {
namespace {

using testing::Contains;
using testing::ElementsAre;
using ::testing::SizeIs;

constexpr uint64_t kPacedMiB = 1U << 20U;

/// The steps that get a snapshot, where holders keep `kept(step)` MiB and the rest is
/// `noise(step)`.
template <typename Kept, typename Noise>
std::vector<uint64_t> paced_steps(uint64_t steps, Kept kept, Noise noise) {
  Pacer pacer(kPacedMiB);
  std::vector<uint64_t> taken;
  for (uint64_t step = 1; step <= steps; step += 1 + pacer.steps_to_skip(step)) {
    const uint64_t in_use = (100 + kept(step) + noise(step)) * kPacedMiB;
    if (!pacer.is_due(step, in_use)) continue;
    const uint64_t before =
        std::min<uint64_t>(kept(taken.empty() ? step : taken.back()), kept(step));
    pacer.note_snapshot({step, in_use, (kept(step) - before) * kPacedMiB});
    taken.push_back(step);
  }
  return taken;
}

uint64_t no_mebibytes(uint64_t /*step*/) { return 0; }

TEST(Pacer, ASteadyProgramGetsASnapshotAtEachDoubling) {
  EXPECT_THAT(paced_steps(100, no_mebibytes, no_mebibytes), ElementsAre(1, 2, 3, 4, 8, 16, 32, 64));
}

TEST(Pacer, KnownGrowthIsOnlyConfirmed) {
  EXPECT_THAT(paced_steps(40, std::identity(), no_mebibytes),
              ElementsAre(1, 2, 3, 4, 8, 9, 16, 17, 32, 33));
}

TEST(Pacer, ARiseThatLastsIsLookedAt) {
  const auto evaluations = [](uint64_t step) { return step / 20 * 4; };
  EXPECT_THAT(paced_steps(63, evaluations, no_mebibytes),
              ElementsAre(1, 2, 3, 4, 8, 16, 22, 23, 32, 44, 45));
}

TEST(Pacer, GrowthThatStopsIsSeenToStop) {
  const auto cache = [](uint64_t step) { return std::min<uint64_t>(step, 41); };
  EXPECT_THAT(paced_steps(60, cache, no_mebibytes), Contains(::testing::Gt(41)));
}

TEST(Pacer, NoiseCostsLittleHoweverLongTheRun) {
  const auto noise = [](uint64_t step) { return step * step * 7919 % 61; };
  EXPECT_THAT(paced_steps(1'000'000, no_mebibytes, noise), SizeIs(::testing::Lt(45)));
}

TEST(NearNames, TheLikeliestComeFirstAndALibraryMustBeClose) {
  const NearNames names("train_step",
                        "defined main\ndefined train\ncalled lib.Trainer.training_step\n"
                        "called lib.train_all\n");
  EXPECT_THAT(names.matches(), ElementsAre("lib.Trainer.training_step", "train"));
}

}  // namespace
}  // namespace unpin
