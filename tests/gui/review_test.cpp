// Suppressions, the known leaks of libraries, and what the list folds away.
#include <QApplication>
#include <QClipboard>

#include "viewer.h"

namespace unpin::gui {
namespace {

QString golden(const QString& name) {
  return QApplication::applicationDirPath() + "/golden/" + name;
}

TEST_F(Viewer, AKnownLeakHasItsVersionsAndWorkaround) {
  open(golden("custom_gradient_registry.unpin"));
  EXPECT_THAT(column("findings").at(0), HasSubstr("known leak tensorflow-custom-gradient"));
  EXPECT_THAT(text("known leak"), HasSubstr("no fix is known"));
  EXPECT_THAT(text("known leak"), HasSubstr("Workaround: "));
}

TEST_F(Viewer, ACopiedSuppressionAcceptsItsLeakOnceItHasAReason) {
  open(two_leaks());
  find<QAction>("Copy Suppression")->trigger();
  QByteArray entry = QApplication::clipboard()->text().toUtf8();
  const auto use = [&] {
    write("unpin.toml", entry);
    find<QAction>("Use Suppressions")->trigger();
    answer_dialog("unpin.toml");
  };
  use();
  EXPECT_THAT(text("errors"), HasSubstr("has no reason"));

  entry.replace(R"(reason = "")", R"(reason = "<b>Soon</b> freed.")");
  entry += "[[suppress]]\nedge = 'gone'\nreason = 'Old.'\n";
  use();
  EXPECT_THAT(column("findings"),
              ElementsAre(HasSubstr("suppressed"), Not(HasSubstr("suppressed"))));
  EXPECT_THAT(text("suppressed"), HasSubstr("<b>Soon</b> freed."));
  EXPECT_EQ(text("subject"), "No leak but what is suppressed.");
  EXPECT_THAT(text("warnings"), HasSubstr("(edge gone) matched nothing"));
  press(Qt::Key_F5);
  EXPECT_THAT(text("suppressed"), HasSubstr("unpin.toml:1"));
}

TEST_F(Viewer, WorkingMemoryIsOneLineUntilItIsAskedFor) {
  open(golden("mid_step"));
  EXPECT_THAT(text("folded"), HasSubstr("of working memory"));
  EXPECT_THAT(column("findings"), Not(Contains(HasSubstr("\nTensor.backward() local"))));
  click("minor");
  EXPECT_THAT(column("findings"), Contains(HasSubstr("\nTensor.backward() local")));
}

}  // namespace
}  // namespace unpin::gui
