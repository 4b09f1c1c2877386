// What goes in and out of the window, and what goes wrong.
#include <QApplication>
#include <QClipboard>
#include <QDialog>
#include <QDir>
#include <QMenu>
#include <QMimeData>
#include <QProcess>
#include <QSettings>
#include <QSvgRenderer>

#include "viewer.h"

namespace unpin::gui {
namespace {

QByteArray numbered_lines() {
  QByteArray lines;
  for (int number = 1; number <= 30; ++number) lines += "line_" + QByteArray::number(number) + "\n";
  return lines;
}

class Files : public Viewer {
 protected:
  std::string marked_line() const {
    return find<QPlainTextEdit>("code")
        ->extraSelections()
        .at(0)
        .cursor.selectedText()
        .trimmed()
        .toStdString();
  }

  /// Puts a script of that name first on the PATH.
  Variable stand_in(const QString& name, const QByteArray& script) const {
    write("bin/" + name, "#!/bin/sh\n" + script + "\n", true);
    return {"PATH", folder.filePath("bin:") + qEnvironmentVariable("PATH")};
  }
};

TEST_F(Files, ExportsTheViewInEveryFormat) {
  Heap heap = two_leaks();
  const NodeId odd = heap.object(R"(<a>&lt;"\N)");
  heap.set(heap.set(odd, "me", odd), "data", heap.tensor(64 * kMiB, "cuda:0"));
  open(heap);
  click_on(".data");
  for (const char* name : {"out.svg", "out.png", "out.pdf", "out.dot"}) {
    press(Qt::Key_E, Qt::ControlModifier);
    answer_dialog(name);
  }
  EXPECT_TRUE(QSvgRenderer(read("out.svg")).isValid());
  EXPECT_THAT(read("out.svg").toStdString(), HasSubstr("Tensor float32[16777216]"));
  EXPECT_THAT(read("out.svg").toStdString(), HasSubstr(">freed<"));
  EXPECT_GT(QImage::fromData(read("out.png")).height(), 2 * graph().drawn_area().height());
  EXPECT_TRUE(read("out.pdf").startsWith("%PDF") && read("out.pdf").contains("/Font"));
  QProcess dot;
  dot.start("dot", {"-Tsvg", folder.filePath("out.dot")});
  ASSERT_TRUE(dot.waitForFinished(-1));
  EXPECT_EQ(dot.readAllStandardError(), "");
  const std::string drawn = dot.readAll().toStdString();
  EXPECT_THAT(drawn, HasSubstr(R"(>&lt;a&gt;&amp;lt;&quot;\N<)"));
  EXPECT_THAT(drawn, HasSubstr("✂ .data (cut)"));

  press(Qt::Key_E, Qt::ControlModifier);
  answer_dialog("out.gif");
  EXPECT_THAT(text("errors"), HasSubstr(".svg, .png, .pdf or .dot"));
  EXPECT_THAT(window.graph().export_to(folder.filePath("no/out.svg")).error().cause,
              HasSubstr("Cannot write"));
}

TEST_F(Files, CopiesAFindingAsMarkdown) {
  open(two_leaks());
  press(Qt::Key_C, Qt::ControlModifier | Qt::ShiftModifier);
  const std::string copied = QApplication::clipboard()->text().toStdString();
  EXPECT_THAT(copied, ::testing::StartsWith("### LEAK: 8.0 MiB on cuda:0\n"));
  EXPECT_THAT(copied, HasSubstr("```text\n   ╭▶ function retrying.<locals>.retry"));
  EXPECT_THAT(copied, HasSubstr("**Fix 1 frees 8.0 MiB**: `retry captures retry`"));
  EXPECT_THAT(copied, HasSubstr("- `train.py:12`"));
}

TEST_F(Files, ShowsTheSourceAndOpensItInAnEditor) {
  const QString source = write("train.py", numbered_lines());
  open(two_leaks());
  EXPECT_EQ(marked_line(), "line_12");
  const Variable path = stand_in("code", R"(echo "$@" > "$0.new"; mv "$0.new" "$0.log")");
  const Variable visual("VISUAL", "code");
  click("edit");
  wait_until([&] { return !read("bin/code.log").isEmpty(); });
  EXPECT_EQ(read("bin/code.log").toStdString(), "--goto " + source.toStdString() + ":12\n");

  QSettings().setValue(kEditorSetting, "code -l {line}");
  press(Qt::Key_F4);
  wait_until([&] { return read("bin/code.log") == "-l 12 " + source.toUtf8() + "\n"; });
  QSettings().setValue(kEditorSetting, "no-such-editor {file}");
  click("edit");
  EXPECT_THAT(text("errors"), HasSubstr("'no-such-editor' is not on the PATH"));
}

TEST_F(Files, ASourceFileThatIsGoneCanBeLocated) {
  open(two_leaks());
  EXPECT_THAT(text("source remark"), HasSubstr("train.py is not on this machine"));
  EXPECT_FALSE(find("edit")->isVisible());
  write("old/train.py", "short\n");
  click("locate");
  answer_dialog("old/train.py");
  EXPECT_THAT(text("source remark"), HasSubstr("has no line 12"));
  write("copy/train.py", numbered_lines());
  click("locate");
  answer_dialog("copy/train.py");
  EXPECT_EQ(marked_line(), "line_12");
}

TEST_F(Files, OpensByDialogByDropAndFromTheRecentList) {
  Heap other;
  other.global("WEIGHTS", other.tensor(3 * kMiB));
  const QString leaks = save(two_leaks(), "a&b.unpin");
  press(Qt::Key_O, Qt::ControlModifier);
  answer_dialog("a&b.unpin");
  click_on("captures retry");

  QMimeData files;
  files.setUrls({QUrl::fromLocalFile(save(other)), QUrl::fromLocalFile(leaks)});
  QDragEnterEvent enter({50, 50}, Qt::CopyAction, &files, {}, {});
  QDropEvent drop({50, 50}, Qt::CopyAction, &files, {}, {});
  QApplication::sendEvent(graph().viewport(), &enter);
  QApplication::sendEvent(graph().viewport(), &drop);
  settle();
  EXPECT_EQ(text("amount"), "3.0 MiB on cpu");
  EXPECT_THAT(column("cuts"), IsEmpty());
  EXPECT_FALSE(session.history().canUndo());
  QTest::keyClick(find("snapshots"), Qt::Key_Down);
  settle();
  EXPECT_EQ(text("amount"), "8.0 MiB on cuda:0");

  auto* recent = find<QMenu>("recent");
  Q_EMIT recent->aboutToShow();
  EXPECT_TRUE(recent->actions().at(0)->text().endsWith("a&&b.unpin"));
  recent->actions().at(1)->trigger();
  settle();
  EXPECT_EQ(text("amount"), "3.0 MiB on cpu");
}

TEST_F(Files, AttachesToAProcessAndSavesItsSnapshot) {
  const QString python = qEnvironmentVariable("UNPIN_PYTHONS").section('\n', 0, 0);
  QProcess target;
  target.start(python.isEmpty() ? "python3" : python,
               {"-c",
                "import ctypes, os; ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0); "
                "KEPT = bytearray(5 << 20); print(flush=True); input()"});
  ASSERT_TRUE(target.waitForReadyRead(-1));
  const QString pid = QString::number(target.processId());
  write("proc/7/cmdline", "bash");
  QFile::link("/proc/" + pid, folder.filePath("proc/" + pid));
  const Variable path(
      "PATH", QApplication::applicationDirPath() + "/../bin:" + qEnvironmentVariable("PATH"));

  click("attach");
  const auto* listed = find<QDialog>("attach dialog")->findChild<QAbstractItemView*>();
  ASSERT_EQ(listed->model()->rowCount(), 1);
  QTest::keyClick(find("attach dialog"), Qt::Key_Return);
  settle();
  ASSERT_TRUE(session.is_open()) << text("welcome");
  EXPECT_THAT(text("owners"), HasSubstr("__main__.KEPT"));
  EXPECT_THAT(text("about snapshot"), HasSubstr("process " + pid.toStdString()));
  press(Qt::Key_S, Qt::ControlModifier);
  answer_dialog("saved");

  target.write("\n");
  ASSERT_TRUE(target.waitForFinished(-1)) << "it runs on";
  EXPECT_EQ(target.exitCode(), 0);
  press(Qt::Key_F5);
  EXPECT_THAT(text("errors"), HasSubstr(pid.toStdString()));
  open(folder.filePath("saved.unpin"));
  EXPECT_EQ(text("errors"), "");
  EXPECT_EQ(text("amount"), "5.0 MiB on cpu");
}

TEST_F(Files, ADamagedFileIsRefusedAndWhatWasOpenStays) {
  save(two_leaks());
  QByteArray bytes = read("heap.unpin");
  bytes[200] = static_cast<char>(~bytes[200]);
  open(write("damaged.unpin", bytes));
  EXPECT_THAT(text("welcome"), HasSubstr("damaged.unpin is damaged"));
  open(two_leaks());
  open(folder.filePath("missing.unpin"));
  EXPECT_THAT(text("errors"), HasSubstr("Cannot read"));
  EXPECT_EQ(text("amount"), "8.0 MiB on cuda:0");
}

TEST_F(Files, ASnapshotWithNoFindingsSaysSoAndOffersTheSmallOnes) {
  open(Heap());
  EXPECT_THAT(text("no findings"), HasSubstr("No leak found\nThis snapshot has no tensor"));
  press(Qt::Key_T, Qt::ControlModifier);
  press(Qt::Key_E, Qt::ControlModifier);
  EXPECT_THAT(text("errors"), HasSubstr("no graph to export"));
  Heap heap;
  heap.global("BIAS", heap.tensor(4096));
  open(heap);
  EXPECT_THAT(text("folded"), HasSubstr("1 smaller finding (4.0 KiB)"));
  click("list minor");
  EXPECT_THAT(arrows(), ElementsAre(".BIAS"));
}

TEST_F(Files, WithoutDotTheReferencesAreShownAsText) {
  {
    const Variable path("PATH", folder.path());
    open(two_leaks());
  }
  EXPECT_THAT(text("layout error"), HasSubstr("apt install graphviz"));
  EXPECT_THAT(find<QPlainTextEdit>("traces")->toPlainText().toStdString(),
              HasSubstr("✂ captures retry"));
  click("fix 1", "try");
  EXPECT_EQ(text("outcome"), "Frees 8.0 MiB on cuda:0");
  click("draw again");
  EXPECT_EQ(liveness("Tensor float32[1048576]"), "freed");
}

TEST_F(Files, ALayoutThatTimesOutOrIsGarbageIsReported) {
  QSettings().setValue("layout_seconds", 1);
  const Variable slow = stand_in("dot", "exec sleep 600");
  open(two_leaks());
  EXPECT_THAT(text("layout error"), HasSubstr("no layout after 1 s"));
  QSettings().clear();
  const Variable broken = stand_in("dot", R"(echo '{"objects": [{"id": "99", "pos": ""}]}')");
  click("draw again");
  EXPECT_THAT(text("layout error"), HasSubstr("cannot be read"));
}

TEST_F(Files, SlowWorkShowsProgressAndCanBeCancelled) {
  QSettings().setValue("layout_seconds", 600);
  const Variable slow = stand_in("dot", R"(echo $$ > "$0.pid"; exec sleep 600)");
  window.open({{save(two_leaks()).toStdString()}});
  press(Qt::Key_Escape);
  EXPECT_FALSE(session.is_open());
  EXPECT_THAT(text("welcome"), HasSubstr("Open a .unpin file"));

  window.open({{save(two_leaks()).toStdString()}});
  wait_until([&] { return text("stage") == "Drawing…" && read("bin/dot.pid").endsWith('\n'); });
  click("cancel");
  EXPECT_THAT(text("layout error"), HasSubstr("stopped"));
  const QString child = "/proc/" + read("bin/dot.pid").trimmed();
  wait_until([&] { return !QFileInfo::exists(child); });
}

TEST_F(Files, OnlyTheLastOfSeveralRequestsIsShown) {
  Heap other;
  other.global("WEIGHTS", other.tensor(3 * kMiB));
  window.open({{save(other, "other.unpin").toStdString()}});
  open(two_leaks());
  for (size_t step = 0; step < 10; ++step) session.select(step % 2);
  settle();
  EXPECT_THAT(boxes(), Contains("Session × 10"));
}

}  // namespace
}  // namespace unpin::gui
