#include "views/source_view.h"

#include <QDir>
#include <QFileDialog>
#include <QPainter>
#include <QProcess>
#include <QScrollBar>
#include <QSettings>
#include <QTextBlock>

#include "base/text.h"
#include "models/source_code.h"
#include "models/strings.h"
#include "report/wording.h"

namespace unpin::gui {

/// Numbered lines around one that is marked.
class CodeView final : public QPlainTextEdit {
 public:
  CodeView() : gutter_(new QWidget(this)) {
    setObjectName("code");
    setAccessibleName("Source lines");
    setReadOnly(true);
    setAcceptDrops(false);
    setFont(code_font(0.92));
    setTabChangesFocus(true);
    setLineWrapMode(NoWrap);
    gutter_->installEventFilter(this);
    connect(this, &QPlainTextEdit::updateRequest, gutter_, [this] { gutter_->update(); });
  }

  void show_lines(const QStringList& lines, qsizetype marked) {
    constexpr qsizetype kAround = 40;
    first_ = std::max<qsizetype>(1, marked - kAround);
    marked_ = marked - first_;
    lines_ = lines.mid(first_ - 1, marked_ + kAround + 1);
    const int gutter = fontMetrics().horizontalAdvance(QString("▶%1 ").arg(marked + kAround)) + 4;
    setViewportMargins(gutter, 0, 0, 0);
    fill();
  }

 protected:
  void resizeEvent(QResizeEvent* event) override {
    QPlainTextEdit::resizeEvent(event);
    fill();
  }

  void changeEvent(QEvent* event) override {
    QPlainTextEdit::changeEvent(event);
    if (event->type() == QEvent::PaletteChange) fill();
  }

  bool eventFilter(QObject* watched, QEvent* event) override {
    if (watched != gutter_ || event->type() != QEvent::Paint)
      return QPlainTextEdit::eventFilter(watched, event);
    QPainter painter(gutter_);
    painter.fillRect(gutter_->rect(), theme().canvas);
    for (QTextBlock block = firstVisibleBlock(); block.isValid(); block = block.next()) {
      const qreal top = blockBoundingGeometry(block).translated(contentOffset()).top();
      if (top > height()) break;
      const qsizetype number = first_ + block.blockNumber();
      painter.setPen(block.blockNumber() == marked_ ? theme().cut : theme().dim);
      painter.drawText(QRectF(0, top, gutter_->width() - 4, fontMetrics().height()), Qt::AlignRight,
                       (block.blockNumber() == marked_ ? "▶" : "") + QString::number(number));
    }
    return true;
  }

 private:
  /// The marked line is always whole, under its own indentation. Wrapping the others too would
  /// hide the shape of the code.
  QStringList marked_rows() const {
    const QString& line = lines_[marked_];
    const QString indent(line.indexOf(line.trimmed()), ' ');
    const int room =
        width() - viewportMargins().left() - verticalScrollBar()->sizeHint().width() - 12;
    const auto letters =
        static_cast<qsizetype>(room / QFontMetricsF(font()).horizontalAdvance(' '));
    if (line.size() <= letters) return {line};
    QStringList rows;
    for (const std::string& row :
         wrap(line.trimmed().toStdString(), std::max<qsizetype>(16, letters - indent.size() - 2))) {
      rows << indent + (rows.isEmpty() ? "" : "  ") + to_qt(row);
    }
    return rows;
  }

  void fill() {
    gutter_->setGeometry(
        QRect(contentsRect().topLeft(), QSize(viewportMargins().left(), viewport()->height())));
    if (lines_.isEmpty()) return;
    QStringList shown = lines_;
    shown[marked_] = marked_rows().join(QChar::LineSeparator);
    if (shown != std::exchange(shown_, shown)) setPlainText(shown.join('\n'));
    QTextEdit::ExtraSelection line;
    line.cursor = QTextCursor(document()->findBlockByNumber(static_cast<int>(marked_)));
    setTextCursor(line.cursor);
    centerCursor();
    line.cursor.movePosition(QTextCursor::EndOfBlock, QTextCursor::KeepAnchor);
    line.cursor.movePosition(QTextCursor::NextCharacter, QTextCursor::KeepAnchor);
    line.format.setBackground(theme().tint(theme().cut, 0.18F));
    line.format.setProperty(QTextFormat::FullWidthSelection, true);
    setExtraSelections({line});
  }

  QWidget* gutter_;
  QStringList lines_;
  QStringList shown_;
  qsizetype first_ = 1;   // the number of the first of the lines
  qsizetype marked_ = 0;  // into them
};

SourceView::SourceView(Session& session)
    : session_(session),
      chooser_(new QComboBox),
      edit_(button("edit", "Open in Editor", [this] { open_in_editor(); })),
      locate_(button("locate", "Locate…", [this] { ask_for_file(); })),
      remark_(new Text("source remark", ui_font(), kDimRole)),
      code_(new CodeView) {
  chooser_->setObjectName("sites");
  chooser_->setAccessibleName("Source site");
  chooser_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  auto* row = new QHBoxLayout;
  row->addWidget(heading("Source"), 1);
  row->addWidget(locate_);
  row->addWidget(edit_);
  QVBoxLayout* column = column_in(this, 10);
  column->addLayout(row);
  column->addWidget(chooser_);
  column->addWidget(remark_);
  column->addWidget(code_, 1);
  column->addStretch();

  for (const auto signal : {&Session::selected, &Session::fix_chosen})
    connect(&session, signal, this, &SourceView::show_fix);
  connect(chooser_, &QComboBox::currentIndexChanged, this, &SourceView::show_site);
}

void SourceView::show_fix() {
  const Finding* finding = session_.finding();
  const bool has_fix = finding != nullptr && !finding->fixes.empty();
  sites_ = has_fix ? finding->fixes[session_.chosen_fix()].sites() : std::vector<Location>();
  setVisible(has_fix);
  const QSignalBlocker quiet(chooser_);
  chooser_->clear();
  for (const Location& site : sites_) {
    const QString rank = QString("  (%1 of %2)").arg(chooser_->count() + 1).arg(sites_.size());
    chooser_->addItem(to_qt(short_location(site)) + (sites_.size() > 1 ? rank : ""));
  }
  chooser_->setVisible(!sites_.empty());
  show_site();
}

QString SourceView::path_here(const Location& site) const {
  QString path = to_qt(site.file);
  if (const auto file = moved_.find(path); file != moved_.end()) return file->second;
  if (QFileInfo::exists(path)) return path;
  QStringList guesses;
  for (const auto& [theirs, ours] : moved_) {
    if (path.startsWith(theirs)) guesses << ours + path.mid(theirs.size());
  }
  if (session_.source().is_saved())
    guesses << QFileInfo(to_qt(session_.source().file)).dir().filePath(path);
  const auto found =
      std::ranges::find_if(guesses, [](const QString& guess) { return QFileInfo::exists(guess); });
  return found == guesses.end() ? path : *found;
}

void SourceView::show_site() {
  Result<SourceText> text = fail("No line of Python is known to make this reference.", "");
  if (chooser_->currentIndex() >= 0) {
    const Location& site = sites_[chooser_->currentIndex()];
    text = read_source_text(path_here(site), site.line, session_.snapshot().process.captured_at);
    chooser_->setToolTip(plain_tooltip(path_here(site)));
    if (text) code_->show_lines(text->lines, site.line);
  }
  code_->setVisible(text.has_value());
  edit_->setVisible(text.has_value());
  locate_->setVisible(!text && !sites_.empty());
  if (!text) return remark_->show_text(to_qt(text.error().cause + " " + text.error().remedy));
  remark_->show_text(
      text->has_changed ? "The file is newer than the snapshot, so the line may have moved." : "");
}

void SourceView::ask_for_file() {
  auto* dialog = new QFileDialog(this, "Locate the Source File");
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setFileMode(QFileDialog::ExistingFile);
  connect(dialog, &QFileDialog::fileSelected, this, &SourceView::relocate);
  dialog->open();
}

void SourceView::relocate(const QString& path) {
  if (path.isEmpty() || chooser_->currentIndex() < 0) return;
  const QString lost = to_qt(sites_[chooser_->currentIndex()].file);
  moved_[lost] = path;
  // What the two paths do not share at their ends is where the tree has moved from, and to.
  QStringList theirs = lost.split('/');
  QStringList ours = path.split('/');
  while (theirs.size() > 1 && ours.size() > 1 && theirs.back() == ours.back()) {
    theirs.pop_back();
    ours.pop_back();
  }
  moved_[theirs.join('/') + '/'] = ours.join('/') + '/';
  show_site();
}

void SourceView::open_in_editor() {
  if (!edit_->isVisibleTo(this) || chooser_->currentIndex() < 0)
    return Q_EMIT session_.reported("There is no source file to open.");
  const Location& site = sites_[chooser_->currentIndex()];
  const Result<QStringList> command =
      editor_command(QSettings().value(kEditorSetting).toString(), path_here(site), site.line);
  if (!command) return Q_EMIT session_.failed(command.error());
  if (!QProcess::startDetached(command->front(), command->mid(1))) {
    Q_EMIT session_.failed({"The editor " + command->front().toStdString() + " did not start.",
                            "Give another under Edit ▸ Choose Editor."});
  }
}

}  // namespace unpin::gui
