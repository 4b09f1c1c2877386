// The diff on a fix's card.
#include <QApplication>
#include <QClipboard>
#include <QPlainTextEdit>
#include <QProcess>
#include <QPushButton>

#include "viewer.h"

namespace unpin::gui {
namespace {

constexpr const char* kJobs = R"(import ctypes, gc, sys
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)
gc.disable()
class Job:
    def __init__(self):
        self.data = bytearray(4 << 20)
        self.action = self.size
    def size(self):
        return len(self.data)
Job()
print(flush=True)
sys.stdin.read()
)";

class PatchOfFix : public Viewer {
 protected:
  void SetUp() override {
    QProcess program;
    program.start("python3", {write("jobs.py", kJobs)});
    ASSERT_TRUE(program.waitForReadyRead());
    const QString file = folder.filePath("jobs.unpin");
    ASSERT_EQ(
        QProcess::execute(QCoreApplication::applicationDirPath() + "/../bin/unpin",
                          {"snapshot", "-p", QString::number(program.processId()), "-o", file}),
        0);
    program.closeWriteChannel();
    program.waitForFinished();
    open(file);
  }
};

TEST_F(PatchOfFix, IsShownCopiedAndApplied) {
  const std::string mended = "        self.action = weakref.WeakMethod(self.size)\n";
  EXPECT_THAT(find<QPlainTextEdit>("diff")->toPlainText().toStdString() + "\n",
              HasSubstr("-        self.action = self.size\n+" + mended));
  EXPECT_THAT(text("patch remarks"), HasSubstr("has not been tried"));
  click("copy patch");
  EXPECT_THAT(QApplication::clipboard()->text().toStdString(), HasSubstr("+++ b/jobs.py\n@@ "));
  EXPECT_EQ(read("jobs.py"), kJobs);
  click("apply patch");
  EXPECT_THAT(read("jobs.py").toStdString(), HasSubstr(mended));
  EXPECT_FALSE(find<QPushButton>("apply patch")->isEnabled());
}

TEST_F(PatchOfFix, IsNotAppliedToAFileThatHasChanged) {
  write("jobs.py", QByteArray(kJobs) + "# mine\n");
  click("apply patch");
  EXPECT_THAT(text("patch remarks"), HasSubstr("has changed since unpin read it"));
  EXPECT_EQ(read("jobs.py"), QByteArray(kJobs) + "# mine\n");
}

}  // namespace
}  // namespace unpin::gui
