// A series of snapshots: the chart, the slider, and the verdicts that growth gives.
#include <QApplication>
#include <QClipboard>
#include <QDir>
#include <QStatusBar>

#include "snapshot/file/step_files.h"
#include "viewer.h"
#include "views/step_chart.h"

namespace unpin::gui {
namespace {

using ::testing::AllOf;
using ::testing::StartsWith;

/// A loop after `step` steps. Losses, plain requests and `None`s pile up, a batch is given back
/// at every third step, and a small queue fills once.
Heap after_step(int step) {
  Heap heap;
  heap.set(heap.global("MODEL", heap.object("Model")), "weight", heap.tensor(8 * kMiB));
  const NodeId losses = heap.registry("LOSSES", heap.list());
  const NodeId requests = heap.registry("REQUESTS", heap.list());
  const NodeId slots = heap.registry("SLOTS", heap.list());
  const NodeId batch = heap.registry("BATCH", heap.list());
  const NodeId queue = heap.registry("QUEUE", heap.list());
  const NodeId none = heap.builtin("NoneType", Shape::Object);
  heap.mark(none, NodeFlag::Root);
  for (int count = 0; count < step; ++count) heap.append(losses, heap.tensor(2 * kMiB, "cuda:0"));
  for (int count = 0; count < 40 * step; ++count) heap.append(requests, heap.object("Request"));
  for (int count = 0; count < 30 * step; ++count) heap.append(slots, none);
  for (int count = 0; count < step % 3; ++count) heap.append(batch, heap.tensor(3 * kMiB));
  if (step > 1) {
    heap.append(queue, heap.object("Job"));
    heap.global("SCRATCH", heap.tensor(1024));
  }
  return heap;
}

class Steps : public Viewer {
 protected:
  static constexpr int kLast = 6;

  QString save_step(int step) const {
    return save(after_step(step), QString::fromStdString("run/" + step_file_name(step)));
  }

  void open_run() {
    for (int step = 1; step <= kLast; ++step) save_step(step);
    open(folder.filePath("run"));
  }

  StepChart& chart() const { return *static_cast<StepChart*>(find("chart")); }

  void click_step(int step) {
    QTest::mouseClick(&chart(), Qt::LeftButton, {}, {qRound(chart().x_of(step - 1)), 40});
    settle();
  }

  int row_with(const QString& view, const std::string& part, int index = 0) const {
    const Strings cells = column(view, index);
    for (size_t row = 0; row < cells.size(); ++row) {
      if (cells[row].find(part) != std::string::npos) return static_cast<int>(row);
    }
    throw std::runtime_error("no " + part + " in " + ::testing::PrintToString(cells));
  }

  void select_finding(const std::string& holder) {
    session.select(row_with("findings", holder));
    settle();
  }

  void activate_change(const std::string& holder) {
    const int row = row_with("changes", holder, 1);
    find<QTableView>("changes")->selectRow(row);
    click_row("changes", row, true);
  }
};

TEST_F(Steps, OpensOnTheLastStepWithTheVerdictsOfDiff) {
  open_run();
  EXPECT_EQ(text("step title"), "Step 6 of 6");
  EXPECT_THAT(text("step totals"), HasSubstr("cuda:0 12.0 MiB (+2.0 MiB)"));
  EXPECT_THAT(column("findings").at(0),
              AllOf(StartsWith("#1 LEAK 12.0 MiB on cuda:0"), HasSubstr("+2.0 MiB a step")));
  EXPECT_THAT(text("growth"), HasSubstr("it grew at every step · no release seen in 5 steps"));
  EXPECT_THAT(column("changes"), ElementsAre("-6.0 MiB", "+2.0 MiB", "+40 entries", "+30 entries"));
  EXPECT_EQ(row_with("changes", "LOSSES[*]", 1), 1);

  const std::vector<ChartLine>& curves = chart().chart().lines;
  ASSERT_EQ(curves.size(), 3);
  EXPECT_EQ(curves[1].name, "cuda:0");
  EXPECT_EQ(curves[1].values.back(), 12 * kMiB);
  EXPECT_TRUE(curves[2].is_finding);
  EXPECT_EQ(curves[2].values, curves[1].values);
  EXPECT_GT(curves[1].width, curves[2].width);

  open(two_leaks());
  EXPECT_FALSE(find("steps")->isVisible());
  EXPECT_EQ(text("growth"), "");
}

TEST_F(Steps, TheWindowFollowsTheSliderAfterTheFilesAreGone) {
  for (int step = 1; step <= kLast; ++step) save_step(step);
  window.open({{folder.filePath("run").toStdString()}});
  ASSERT_TRUE(QDir(folder.filePath("run")).removeRecursively());
  settle();
  press(Qt::Key_T, Qt::ControlModifier);
  EXPECT_EQ(text("outcome"), "Frees 12.0 MiB on cuda:0");
  click_step(3);
  EXPECT_EQ(text("step title"), "Step 3 of 6");
  EXPECT_THAT(column("findings").at(0), StartsWith("#1 LEAK 6.0 MiB on cuda:0"));
  EXPECT_EQ(text("outcome"), "Frees 6.0 MiB on cuda:0");

  window.show_tab("tensors");
  click_step(4);
  press(Qt::Key_Left);
  press(Qt::Key_Left);
  EXPECT_THAT(text("tensor summary"), HasSubstr("in 6 buffers"));
  press(Qt::Key_Home);
  EXPECT_THAT(text("no changes"), HasSubstr("baseline"));
  press(Qt::Key_F7, Qt::ShiftModifier);
  press(Qt::Key_F7);
  EXPECT_EQ(window.windowTitle().toStdString(), "step-0002.unpin – unpin");
  press(Qt::Key_F9);
  EXPECT_FALSE(find("steps")->isVisible());
}

TEST_F(Steps, OnlyTheLastOfQuickMovesIsShownAndEscapeGoesBack) {
  open_run();
  int shown = 0;
  const QObject listener;
  QObject::connect(&session, &Session::opened, &listener, [&] { ++shown; });
  auto* slider = find<QSlider>("step");
  for (const int index : {0, 1, 2, 3}) slider->setValue(index);
  settle();
  EXPECT_EQ(shown, 1);
  EXPECT_EQ(text("amount"), "8.0 MiB on cuda:0");
  slider->setValue(0);
  session.jobs().cancel();
  settle();
  EXPECT_EQ(slider->value(), 3);
  EXPECT_EQ(text("step title"), "Step 4 of 6");
}

TEST_F(Steps, PlainObjectsAreDrawnAndFollowedThroughTheSteps) {
  open_run();
  EXPECT_THAT(column("findings"), Not(Contains(HasSubstr("SLOTS"))));  // it grows too slowly
  session.list_minor_findings(true);
  settle();
  activate_change("SLOTS");
  EXPECT_THAT(text("growth"), HasSubstr("SLOTS +30 entries a step"));
  EXPECT_TRUE(piece("all 180 entries").arrow()->is_in_fix(0));
  click_on("all 180 entries");
  EXPECT_EQ(text("outcome"), "Frees no buffer");

  activate_change("REQUESTS");
  EXPECT_THAT(text("amount"), HasSubstr("in 241 objects"));
  click_step(1);
  EXPECT_THAT(column("findings"), Not(Contains(HasSubstr("REQUESTS"))));
  click_step(3);
  EXPECT_THAT(text("amount"), HasSubstr("in 121 objects"));
  EXPECT_THAT(boxes(), Contains(StartsWith("Request")));
}

TEST_F(Steps, ASawtoothThatIsEmptyLeadsToItsPeak) {
  open_run();
  select_finding("BATCH");
  EXPECT_EQ(text("amount"), "nothing now");
  EXPECT_THAT(text("given back"), HasSubstr("Step 2 has its graph"));
  press(Qt::Key_F, Qt::ControlModifier | Qt::ShiftModifier);
  press(Qt::Key_C, Qt::ControlModifier | Qt::ShiftModifier);
  EXPECT_THAT(QApplication::clipboard()->text().toStdString(), HasSubstr("BATCH"));
  press(Qt::Key_T, Qt::ControlModifier);
  EXPECT_EQ(text("outcome"), "Frees no buffer");
  click("peak");
  EXPECT_EQ(text("step title"), "Step 2 of 6");
  EXPECT_EQ(text("amount"), "6.0 MiB on cpu");
  EXPECT_THAT(text("growth"), HasSubstr("rises and falls"));

  click_step(3);
  activate_change("BATCH");
  EXPECT_THAT(find<QStatusBar>()->currentMessage().toStdString(), HasSubstr("holds nothing"));
}

TEST_F(Steps, AChangeWithoutAListedFindingStillShowsItsHolder) {
  open_run();
  click_step(2);
  activate_change("QUEUE");
  EXPECT_THAT(text("subject"), HasSubstr("QUEUE"));
  EXPECT_THAT(boxes(), Contains("list[1]"));
  activate_change("SCRATCH");
  EXPECT_EQ(text("amount"), "1.0 KiB on cpu");
  EXPECT_TRUE(session.lists_minor_findings());
  click_step(kLast);
  EXPECT_EQ(text("amount"), "1.0 KiB on cpu");
}

TEST_F(Steps, UnevenSnapshotsAreDrawnToScaleAndKeysGoFromOneToTheNext) {
  for (const int step : {1, 2, 4, 21}) save_step(step);
  open(folder.filePath("run"));
  EXPECT_NEAR(chart().x_of(3) - chart().x_of(0), 20 * (chart().x_of(1) - chart().x_of(0)), 0.01);
  click_step(4);
  press(Qt::Key_Left);
  EXPECT_EQ(text("step title"), "Step 4 of 21");
  press(Qt::Key_Right);
  EXPECT_EQ(text("step title"), "Step 21 of 21");
  EXPECT_THAT(text("growth"), HasSubstr("it kept growing"));
}

TEST_F(Steps, NamesDecideWhatIsASeries) {
  window.open({{save_step(4).toStdString()}, {save_step(2).toStdString()}});
  settle();
  EXPECT_EQ(text("step title"), "Step 4 of 4");
  EXPECT_FALSE(find("snapshots")->isVisible());

  const std::string other = save(two_leaks()).toStdString();
  window.open({{other}, {save_step(2).toStdString()}});
  settle();
  EXPECT_FALSE(find("steps")->isVisible());
  window.open_series({other});
  settle();
  EXPECT_EQ(text("step title"), "Step 1 of 1");
  EXPECT_THAT(text("warnings"), HasSubstr("growth could not be judged"));

  open(folder.filePath("run"));
  save_step(5);
  press(Qt::Key_F5);
  EXPECT_EQ(text("step title"), "Step 5 of 5");
}

TEST_F(Steps, ADamagedStepIsNamedAndTheSliderStaysWithWhatIsShown) {
  open_run();
  const std::string damaged = write("run/step-0002.unpin", "no snapshot").toStdString();
  click_step(2);
  EXPECT_THAT(text("errors"), HasSubstr(damaged));
  EXPECT_EQ(find<QSlider>("step")->value(), kLast - 1);
  window.open_series({"-"});
  settle();
  EXPECT_THAT(text("errors"), HasSubstr("not a plain file"));
  EXPECT_EQ(text("step title"), "Step 6 of 6");
}

std::vector<Step> steps_of(std::initializer_list<uint64_t> bytes) {
  std::vector<Step> steps;
  for (const uint64_t amount : bytes)
    steps.push_back({.objects = 100 * (steps.size() + 1), .devices = {{"cpu", amount}}});
  return steps;
}

Strings axis_of(std::span<const Step> steps) {
  Strings labels;
  for (const Tick& tick : make_chart(steps, telling_measure(steps), {}, 5).ticks)
    labels.push_back(tick.label);
  return labels;
}

TEST(StepAxis, ShowsWhatMovesInRoundUnits) {
  EXPECT_THAT(axis_of(steps_of({3 * kMiB, 13 * kMiB})),
              ElementsAre("0", "5 MiB", "10 MiB", "15 MiB"));
  EXPECT_THAT(axis_of(steps_of({kMiB, 3000 * kMiB})), ElementsAre("0", "1 GiB", "2 GiB", "3 GiB"));
  EXPECT_THAT(axis_of(steps_of({9000 * kMiB, 8999 * kMiB, 9005 * kMiB})),
              ElementsAre("-2 MiB", "0", "+2 MiB", "+4 MiB", "+6 MiB"));
  EXPECT_THAT(axis_of(steps_of({kMiB, kMiB})), ElementsAre("0", "+50", "+100"));
  EXPECT_THAT(axis_of(steps_of({0})), ElementsAre("0", "+1"));
}

}  // namespace
}  // namespace unpin::gui
