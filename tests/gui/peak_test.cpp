// The Peak tab.
#include <QListView>
#include <QPlainTextEdit>
#include <QProcess>

#include "viewer.h"
#include "views/peak_chart.h"

namespace unpin::gui {
namespace {

constexpr const char* kLoop = R"(def work():
    raw = bytearray(24 << 20)
    size = len(raw)
    first = bytearray(20 << 20)
    return size + len(bytearray(16 << 20)) + len(first)
for _ in range(3):
    work()
)";

class PeakTab : public Viewer {
 protected:
  void SetUp() override {
    ASSERT_EQ(
        QProcess::execute(QCoreApplication::applicationDirPath() + "/../bin/unpin",
                          {"run", "--peak", "--save", folder.path(), "-o",
                           folder.filePath("report"), "--", "python3", write("loop.py", kLoop)}),
        0);
    open(folder.filePath("peak.unpin"));
  }

  std::string details() const {
    return find<QPlainTextEdit>("peak details")->toPlainText().toStdString();
  }
};

TEST_F(PeakTab, OpensOnTheFirstFixAndACutRedrawsTheCurve) {
  EXPECT_THAT(text("peak headline"), HasSubstr("on cpu, at loop.py:5"));
  EXPECT_THAT(text("peak subject"), HasSubstr("past line 3 on its way to line 5, raw is not read"));
  EXPECT_THAT(details(), HasSubstr("✂ local raw"));
  EXPECT_THAT(find<QPlainTextEdit>("diff")->toPlainText().toStdString(), HasSubstr("+    del raw"));
  const auto* model = find<PeakModel>();
  const QImage before = find("timeline")->grab().toImage();
  EXPECT_EQ(model->curve().high / kMiB, 60);
  find("peak fixes")->setFocus();
  press(Qt::Key_Space);
  EXPECT_EQ(model->curve().high / kMiB, 36);
  EXPECT_NE(find("timeline")->grab().toImage(), before);
  press(Qt::Key_Space);
  EXPECT_EQ(model->curve().high / kMiB, 60);
}

TEST_F(PeakTab, AClickOnABandShowsItsPathAndSource) {
  auto* chart = find<PeakChart>();
  QTest::mouseClick(chart, Qt::LeftButton, {}, chart->centre_of(1));
  EXPECT_THAT(text("peak subject"), HasSubstr("work() local first: 20.0 MiB in 1 block"));
  EXPECT_THAT(details(), HasSubstr("│ local first"));
  EXPECT_THAT(details(), HasSubstr("▶    4      first = bytearray(20 << 20)"));
}

TEST_F(PeakTab, SaysHowToGetATimeline) {
  open(two_leaks());
  ASSERT_TRUE(window.show_tab("Peak"));
  EXPECT_THAT(text("peak remarks"), HasSubstr("unpin run --peak"));
}

}  // namespace
}  // namespace unpin::gui
