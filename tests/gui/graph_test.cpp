// The findings, the graph and what-if.
#include <QApplication>
#include <QMenu>
#include <QTextDocument>

#include "viewer.h"

namespace unpin::gui {
namespace {

const std::string kRetry = "function retrying.<locals>.retry";
const std::string kBatch = "Tensor float32[1048576]";

/// `count` autograd nodes in a row between a global and a tensor.
Heap chain(int count) {
  Heap heap;
  NodeId last = heap.global("LOSS", heap.builtin("AddBackward0", Shape::Backward));
  for (int index = 1; index < count; ++index)
    last = heap.edge(last, LabelKind::Fixed, "next", heap.builtin("AddBackward0", Shape::Backward));
  heap.edge(last, LabelKind::Fixed, "saved", heap.tensor(2 * kMiB), LabelFlag::Inferred);
  return heap;
}

TEST_F(Viewer, OpensOnTheFirstFindingWithItsCycleAndItsFix) {
  open(two_leaks());
  EXPECT_THAT(
      column("findings"),
      ElementsAre(HasSubstr("#1 LEAK 8.0 MiB on cuda:0\ndead cycle × 2"),
                  HasSubstr("#2 SUSPECT 10.0 MiB on cpu\n10 items held by __main__.OPEN[*] and")));
  EXPECT_EQ(find<QAbstractItemView>("findings")->currentIndex().row(), 0);
  EXPECT_EQ(text("amount"), "8.0 MiB on cuda:0");
  EXPECT_THAT(boxes(), ElementsAre(kRetry, kBatch));
  EXPECT_EQ(piece(kBatch).box()->note, "4.0 MiB on cuda:0 · 1 of 2 buffers");
  EXPECT_THAT(piece(kBatch).toolTip().toStdString(), HasSubstr("data at 0x"));
  EXPECT_TRUE(piece("captures retry").arrow()->in_cycle);
  EXPECT_TRUE(piece("captures retry").arrow()->is_in_fix(0));
  EXPECT_FALSE(piece("captures batch").arrow()->is_in_fix(0));
  EXPECT_THAT(text("fix 1"), HasSubstr("retry is in its own closure"));
  EXPECT_EQ(text("evidence"), "A function is captured by its own closure.");
  EXPECT_TRUE(find("legend")->isVisible());
}

TEST_F(Viewer, OrdinaryOwnersAreNotCalledLeaks) {
  Heap heap;
  heap.global("WEIGHTS", heap.tensor(2 * kMiB));
  open(heap);
  EXPECT_THAT(text("subject"), HasSubstr("No leak found"));
  EXPECT_THAT(column("findings").at(0) + text("fixes"), Not(HasSubstr("✂")));
  EXPECT_THAT(text("fixes"), Not(HasSubstr("Fix")));
  EXPECT_EQ(text("owners"), "__main__.WEIGHTS");
  EXPECT_EQ(piece(".WEIGHTS").arrow()->fixes, 0);
  click("what if");
  EXPECT_EQ(text("outcome"), "Frees 2.0 MiB on cpu");
  open(two_leaks());
  EXPECT_EQ(text("subject"), "");
}

TEST_F(Viewer, ADoubtTakesThePlaceOfTheAllClear) {
  Heap heap;
  heap.global("WEIGHTS", heap.tensor(2 * kMiB));
  heap.process().python_children = 2;
  open(heap);
  EXPECT_THAT(text("subject"), HasSubstr("Undecided. 2 Python child processes were not read"));
}

TEST_F(Viewer, SelectsByMouseAndByKeyboard) {
  open(two_leaks());
  click_row("findings", 1);
  EXPECT_THAT(boxes(), IsSupersetOf({"module __main__", "list[10]", "dict[10]", "Session × 10"}));
  EXPECT_THAT(text("fix 1"), HasSubstr("__main__.OPEN[*]"));
  press(Qt::Key_Up);
  EXPECT_THAT(boxes(), Contains(kRetry));
  press(Qt::Key_F8);
  press(Qt::Key_F8);
  EXPECT_EQ(text("amount"), "10.0 MiB on cpu");
}

TEST_F(Viewer, TheEdgeToWeakenIsTheReddestThingInBothThemes) {
  open(two_leaks());
  for (const char* name : {"Dark", "Light"}) {
    find<QAction>(name)->trigger();
    settle();
    const auto alarm_around = [&](const std::string& label) {
      const QPoint centre = graph().mapFromScene(piece(label).anchor());
      const QImage patch =
          graph().viewport()->grab({centre - QPoint(8, 12), QSize(60, 24)}).toImage();
      int pixels = 0;
      for (int at = 0; at < patch.width() * patch.height(); ++at)
        pixels += int{patch.pixelColor(at % patch.width(), at / patch.width()) == theme().cut};
      return pixels;
    };
    EXPECT_EQ(graph().viewport()->grab().toImage().pixelColor(1, 1).lightness() < 128,
              name == std::string("Dark"));
    click("fix 1");
    EXPECT_GT(alarm_around("captures retry"), 500);
    EXPECT_EQ(alarm_around("captures batch"), 0);
    click("fix 2");
    EXPECT_GT(alarm_around("captures batch"), 500);
    EXPECT_EQ(alarm_around("captures retry"), 0);
  }
}

TEST_F(Viewer, AClickCutsAnEdgeAndUndoRestoresIt) {
  open(two_leaks());
  click_on("captures batch");
  EXPECT_EQ(text("outcome"), "Frees 8.0 MiB on cuda:0");
  EXPECT_THAT(column("cuts"), ElementsAre("✂ retry captures batch"));
  EXPECT_EQ(liveness(kBatch), "freed");
  EXPECT_EQ(liveness(kRetry), "");

  press(Qt::Key_Z, Qt::ControlModifier);
  EXPECT_THAT(column("cuts"), IsEmpty());
  EXPECT_EQ(text("outcome"), "");
  EXPECT_EQ(liveness(kBatch), "");
  press(Qt::Key_Y, Qt::ControlModifier);
  EXPECT_EQ(liveness(kBatch), "freed");
  click_on("captures batch");
  EXPECT_THAT(column("cuts"), IsEmpty());
  click("undo");
  click_row("cuts", 0, true);
  EXPECT_THAT(column("cuts"), IsEmpty());
}

TEST_F(Viewer, CutsAddUpAcrossHoldersAndFindings) {
  open(two_leaks());
  click_row("findings", 1);
  click_on("all 10 entries");
  EXPECT_EQ(text("outcome"), "Frees no buffer");
  EXPECT_THAT(text("remarks"), HasSubstr("10.0 MiB behind the cut has another holder"));
  click_on(".BY_NAME");
  EXPECT_EQ(text("outcome"), "Frees 10.0 MiB on cpu");
  EXPECT_EQ(liveness("dict[10]"), "freed");
  EXPECT_EQ(liveness("list[10]"), "");

  click_row("findings", 0);
  click("fix 1", "try");
  EXPECT_EQ(text("outcome"), "Frees 8.0 MiB on cuda:0 + 10.0 MiB on cpu");
  click("fix 2");
  press(Qt::Key_T, Qt::ControlModifier);
  EXPECT_THAT(column("cuts"),
              ElementsAre("✂ __main__.OPEN[*]", "✂ __main__.BY_NAME", "✂ retry captures batch"));
  click("restore all");
  EXPECT_THAT(column("cuts"), IsEmpty());
}

TEST_F(Viewer, TellsWhatWaitsForTheCollectorAndWhatAViewKeeps) {
  Heap heap;
  const NodeId model = heap.global("MODEL", heap.object("Model"));
  heap.set(model, "me", model);
  heap.set(model, "weights", heap.tensor(4 * kMiB));
  const NodeId shared = heap.global("A", heap.tensor(2 * kMiB));
  heap.global("B", heap.view(shared, 2 * kMiB - 4));
  open(heap);
  click_on(".MODEL");
  EXPECT_THAT(text("remarks"), HasSubstr("4.0 MiB of that is in a cycle"));
  EXPECT_EQ(liveness("Model"), "freed by gc");
  click_row("findings", 1);
  click_on(".B");
  EXPECT_EQ(liveness("Tensor float32[524287]"), "buffer still held");
}

TEST_F(Viewer, UnfoldsRepeatedEntriesAFewAtATime) {
  open(two_leaks());
  click_row("findings", 1);
  double_click_on("Session × 10");
  EXPECT_THAT(boxes(), Contains("Session").Times(5));
  EXPECT_THAT(boxes(), Contains("Tensor float32[262144]").Times(5));
  EXPECT_THAT(boxes(), Not(Contains("Session × 10")));
  double_click_on("Session × 5");
  EXPECT_THAT(boxes(), Contains("Session").Times(10));
  EXPECT_THAT(arrows(), IsSupersetOf({"[9]", "['user9']"}));
  press(Qt::Key_F, Qt::ControlModifier | Qt::ShiftModifier);
  EXPECT_THAT(boxes(), Contains("Session × 10"));
}

TEST_F(Viewer, FoldsALongChainIntoOneBox) {
  open(chain(4000));
  EXPECT_THAT(boxes(),
              ElementsAre("module __main__", "AddBackward0 × 4,000", "Tensor float32[524288]"));
  EXPECT_EQ(piece("AddBackward0 × 4,000").box()->look, Look::Native);
  EXPECT_TRUE(piece(".saved (inferred)").arrow()->is_inferred);
  click_on(".saved (inferred)");
  EXPECT_THAT(column("cuts"), IsEmpty());
  double_click_on("AddBackward0 × 4,000");
  EXPECT_THAT(boxes(), Contains("AddBackward0").Times(6));
  EXPECT_THAT(boxes(), Contains("AddBackward0 × 3,994"));

  open(chain(9));
  double_click_on("AddBackward0 × 9");
  EXPECT_THAT(boxes(), Contains("AddBackward0").Times(9));
}

TEST_F(Viewer, ALeakedCountIsDrawnAsTheReferenceToRelease) {
  Heap heap;
  const NodeId batch = heap.list();
  heap.append(batch, heap.tensor(2 * kMiB));
  heap.hold_natively(batch);
  heap.mark(batch, NodeFlag::Lost);
  open(heap);
  EXPECT_THAT(text("nature"), HasSubstr("leaked reference count"));
  EXPECT_TRUE(piece("never released").arrow()->is_in_fix(0));
  click_on("never released");
  press(Qt::Key_T, Qt::ControlModifier);
  EXPECT_THAT(column("cuts"), IsEmpty());
  EXPECT_THAT(text("fix 1"), HasSubstr("never released it"));
}

TEST_F(Viewer, ADoubleClickBringsInHoldersWeakOnesToo) {
  open(two_leaks());
  click_row("findings", 1);
  double_click_on("Session × 10");
  double_click_on("Session");
  EXPECT_TRUE(piece(".seen (weak)").arrow()->is_weak());
  double_click_on("Watcher");
  EXPECT_THAT(arrows(), Contains(".WATCHER"));
}

TEST_F(Viewer, TheGraphWorksByKeyboardAlone) {
  open(two_leaks());
  press(Qt::Key_1, Qt::ControlModifier);
  press(Qt::Key_Up);
  EXPECT_EQ(graph().selected_piece(), &piece(kBatch));
  press(Qt::Key_Up);
  press(Qt::Key_Return);
  EXPECT_THAT(column("cuts"), ElementsAre("✂ retry captures batch"));
  press(Qt::Key_Down);
  press(Qt::Key_I, Qt::ControlModifier);
  EXPECT_THAT(text("subject"), HasSubstr(kBatch + " at 0x"));
  press(Qt::Key_Left, Qt::AltModifier);
  EXPECT_EQ(text("amount"), "8.0 MiB on cuda:0");
}

TEST_F(Viewer, ZoomsPansAndFits) {
  open(two_leaks());
  const auto place = [&] { return graph().mapFromScene(piece("captures batch").anchor()); };
  const auto shows_all = [&] {
    return graph().rect().contains(graph().mapFromScene(graph().drawn_area()).boundingRect());
  };
  EXPECT_TRUE(shows_all());
  const QPoint start = place();
  QWheelEvent wheel(start, start, {}, {0, 480}, {}, {}, Qt::NoScrollPhase, false);
  QApplication::sendEvent(graph().viewport(), &wheel);
  EXPECT_FALSE(shows_all());
  EXPECT_LE((place() - start).manhattanLength(), 4) << "the point under the pointer stays there";

  const QPoint zoomed = place();
  QTest::mousePress(graph().viewport(), Qt::LeftButton, {}, zoomed);
  QTest::mouseMove(graph().viewport(), zoomed + QPoint(40, 30));
  QTest::mouseRelease(graph().viewport(), Qt::LeftButton, {}, zoomed + QPoint(40, 30));
  EXPECT_EQ(place(), zoomed + QPoint(40, 30));
  EXPECT_THAT(column("cuts"), IsEmpty()) << "a drag is no click";
  press(Qt::Key_0, Qt::ControlModifier);
  EXPECT_TRUE(shows_all());
}

TEST_F(Viewer, TheMenuOfAnObjectAsksWhyItIsAlive) {
  open(two_leaks());
  QContextMenuEvent event(QContextMenuEvent::Mouse, graph().mapFromScene(piece(kRetry).anchor()),
                          {});
  QApplication::sendEvent(graph().viewport(), &event);
  QTest::keyClick(find<QMenu>("graph menu"), Qt::Key_W);
  settle();
  EXPECT_THAT(text("subject"), HasSubstr(kRetry));
}

TEST_F(Viewer, NamesFromTheTargetAreNeverMarkup) {
  const std::string name = R"(<b>&amp;"\N{x}|</b>)";
  Heap heap;
  heap.set(heap.global(name, heap.object(name)), "data", heap.tensor(2 * kMiB));
  open(heap);
  EXPECT_THAT(boxes(), Contains(name));
  EXPECT_THAT(text("owners"), HasSubstr("__main__." + name));
  for (const QLabel* label : window.findChildren<QLabel*>())
    EXPECT_EQ(label->textFormat(), Qt::PlainText) << label->text().toStdString();
  const QModelIndex finding = find<QAbstractItemView>("findings")->currentIndex();
  for (const QString& tooltip : {piece(name).toolTip(), piece("." + name).toolTip(),
                                 finding.data(Qt::ToolTipRole).toString()}) {
    QTextDocument shown;
    shown.setHtml(tooltip);
    EXPECT_THAT(shown.toPlainText().toStdString(), HasSubstr(name));
  }
}

}  // namespace
}  // namespace unpin::gui
