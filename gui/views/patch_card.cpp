#include "views/patch_card.h"

#include <QApplication>
#include <QClipboard>
#include <QPlainTextEdit>
#include <QScrollBar>

#include "base/text.h"
#include "models/strings.h"
#include "patch/diff.h"
#include "report/wording.h"
#include "views/widgets.h"

namespace unpin::gui {
namespace {

QPlainTextEdit* diff_view(const Patch& patch) {
  constexpr int kMostLinesShown = 10;
  auto* view = new QPlainTextEdit;
  view->setObjectName("diff");
  view->setReadOnly(true);
  view->setFont(code_font());
  view->setLineWrapMode(QPlainTextEdit::NoWrap);
  QTextCursor cursor(view->document());
  for (const std::string& line : readable_diff(patch, 0)) {
    if (line.starts_with("--- ") || line.starts_with("@@")) continue;
    const bool is_name = line.starts_with("+++ ");
    QTextCharFormat format;
    format.setForeground(is_name ? theme().dim : line[0] == '+' ? theme().good : theme().cut);
    if (!cursor.atStart()) cursor.insertBlock();
    cursor.insertText(to_qt(is_name ? line.substr(line.find('/') + 1) : line), format);
  }
  view->moveCursor(QTextCursor::Start);
  view->setFixedHeight(view->fontMetrics().lineSpacing() *
                           (std::min(view->blockCount(), kMostLinesShown) + 1) +
                       view->horizontalScrollBar()->sizeHint().height());
  return view;
}

}  // namespace

PatchCard::PatchCard(const std::shared_ptr<const Patch>& patch) {
  auto* remarks = new Text("patch remarks", ui_font(), kDimRole);
  remarks->setText(to_qt(remarks_on(*patch)));
  QPushButton* copy = button("copy patch", "Copy", [patch] {
    QApplication::clipboard()->setText(QString::fromStdString(unified_diff(*patch)));
  });
  copy->setToolTip("Copy the diff, for git apply.");
  QPushButton* apply = button("apply patch", "Apply", [this, patch, remarks] {
    const Result<> written = write_patch(*patch);
    remarks->setForegroundRole(written ? kDimRole : kAlarmRole);
    remarks->setText(to_qt(written
                               ? "The source is changed. Start the program again to run it."
                               : printable(written.error().cause + " " + written.error().remedy)));
    findChild<QPushButton*>("apply patch")->setEnabled(!written);
  });
  apply->setEnabled(patch->is_all_users());
  apply->setToolTip(patch->is_all_users() ? "Make this change in the source file."
                                          : "unpin writes no file of an installed library.");

  auto* buttons = new QHBoxLayout;
  buttons->addStretch();
  buttons->addWidget(copy);
  buttons->addWidget(apply);
  QVBoxLayout* column = column_in(this);
  column->addWidget(diff_view(*patch));
  column->addWidget(remarks);
  column->addLayout(buttons);
}

}  // namespace unpin::gui
