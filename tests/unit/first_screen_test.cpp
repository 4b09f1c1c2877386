#include <gmock/gmock.h>

#include "analysis/diagnosis/holder_names.h"
#include "heap.h"
#include "report/growth_chart.h"
#include "report/growth_wording.h"
#include "report/text/text_report.h"

namespace unpin::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(FirstScreen, ManyHoldersAreCountedAndAllListsThem) {
  Heap heap;
  const NodeId weights = heap.tensor(2 * kMiB);
  for (char letter = 'A'; letter < 'A' + 21; ++letter) heap.global({letter}, weights);
  Diagnosis found(heap);
  EXPECT_THAT(to_text(found.snapshot, found.report, Colour::Off),
              HasSubstr("#1 HELD  2.0 MiB on cpu · __main__.A and 20 other holders\n"));
  found.report.review.unfolds = true;
  const std::string whole = to_text(found.snapshot, found.report, Colour::Off);
  EXPECT_THAT(whole, HasSubstr("\n       __main__.U\n"));
  EXPECT_THAT(whole, Not(HasSubstr("✂")));
  EXPECT_THAT(whole, Not(HasSubstr("Fix")));
}

TEST(FirstScreen, OnlyLongRunsOfSubscriptsAreFolded) {
  EXPECT_EQ(fold_subscripts("Adam.groups[*][*][*][*].x and LOG[*][*]"),
            "Adam.groups[…].x and LOG[*][*]");
}

TEST(FirstScreen, ObjectsOfNoKnownSizeHaveNoBrackets) {
  EXPECT_EQ(describe_rate({.growth = Growth{.objects = 1, .object_bytes = 0.2}}),
            "+1 object a step");
  EXPECT_EQ(describe_rate({.growth = Growth{.objects = 2, .object_bytes = 96}}),
            "+2 objects (96 B) a step");
}

TEST(GrowthChart, LinesThatCoincideHaveDifferentWidths) {
  std::vector<Step> steps;
  for (const uint64_t number : {10, 20, 110}) {
    const uint64_t bytes = number * kMiB;
    steps.push_back(
        {.number = number, .devices = {{"cpu", 300 * kMiB}, {"cuda:0", bytes}, {"cuda:1", bytes}}});
  }
  const Chart chart = make_chart(steps, Measure::Bytes, {}, 5);
  EXPECT_EQ(chart.lines[0].width, chart.lines[2].width);
  EXPECT_GT(chart.lines[1].width, chart.lines[2].width + 2);
  EXPECT_DOUBLE_EQ(place_of(steps, 1), 0.1);
}

}  // namespace
}  // namespace unpin::testing
