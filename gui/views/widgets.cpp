#include "views/widgets.h"

#include <QHeaderView>
#include <QPainter>
#include <QTextLayout>
#include <QToolButton>
#include <cmath>

#include "models/strings.h"

namespace unpin::gui {
namespace {

/// Returns its height. With a painter, draws it too.
int lay_out(const QLabel& label, int width, QPainter* painter) {
  QTextLayout layout(label.text().replace('\n', QChar::LineSeparator), label.font());
  QTextOption option(label.alignment() & Qt::AlignHorizontal_Mask);
  option.setWrapMode(QTextOption::WrapAtWordBoundaryOrAnywhere);
  layout.setTextOption(option);
  qreal height = 0;
  layout.beginLayout();
  for (QTextLine line = layout.createLine(); line.isValid(); line = layout.createLine()) {
    line.setLineWidth(width);
    line.setPosition({0, height});
    height += std::ceil(line.height()) + 1;
  }
  layout.endLayout();
  if (painter != nullptr) {
    const bool centres = label.alignment().testFlag(Qt::AlignVCenter);
    layout.draw(painter,
                {0, centres ? std::max(0.0, std::round((label.height() - height) / 2)) : 0});
  }
  return static_cast<int>(height);
}

}  // namespace

Text::Text(const char* name, const QFont& font, QPalette::ColorRole role) {
  setObjectName(name);
  setTextFormat(Qt::PlainText);
  setWordWrap(true);
  setFont(font);
  setForegroundRole(role);
}

void Text::show_text(const QString& text) {
  setText(text);
  if (parentWidget() != nullptr || text.isEmpty()) setVisible(!text.isEmpty());
}

int Text::heightForWidth(int width) const { return lay_out(*this, width, nullptr); }

QSize Text::minimumSizeHint() const { return {0, fontMetrics().height()}; }

void Text::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.setPen(palette().color(foregroundRole()));
  lay_out(*this, width(), &painter);
}

Text* heading(const QString& title) {
  auto* label = new Text("heading", ui_font(0.9, true), kDimRole);
  label->setText(title.toUpper());
  return label;
}

QPushButton* button(const char* name, const QString& caption, const std::function<void()>& action) {
  auto* made = new QPushButton(caption);
  made->setObjectName(name);
  QObject::connect(made, &QPushButton::clicked, made, action);
  return made;
}

QVBoxLayout* column_in(QWidget* widget, int margin) {
  auto* column = new QVBoxLayout(widget);
  column->setContentsMargins(margin, margin, margin, margin);
  column->setSpacing(margin == 0 ? 0 : 6);
  return column;
}

qreal paint_badge(QPainter& painter, QPointF left_centre, const QString& text, const QColor& colour,
                  const QFont& font) {
  const QFontMetricsF metrics(font);
  const qreal height = metrics.height() + 3;
  const QRectF rect(left_centre.x(), left_centre.y() - height / 2,
                    metrics.horizontalAdvance(text) + 12, height);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(Qt::NoPen);
  painter.setBrush(colour);
  painter.drawRoundedRect(rect, 4, 4);
  painter.setPen(theme().on_colour);
  painter.setFont(font);
  painter.drawText(rect, Qt::AlignCenter, text);
  return rect.width();
}

Notice::Notice(const char* name)
    : title_(new Text("title", ui_font(1.35, true))),
      text_(new Text("text", ui_font(1.05), kDimRole)),
      buttons_(new QHBoxLayout) {
  setObjectName(name);
  QVBoxLayout* column = column_in(this, 28);
  column->setSpacing(12);
  column->addStretch(2);
  for (Text* label : {title_, text_}) {
    label->setAlignment(Qt::AlignCenter);
    column->addWidget(label);
  }
  buttons_->addStretch();
  buttons_->addStretch();
  column->addLayout(buttons_);
  column->addStretch(3);
}

void Notice::set(const QString& title, const QString& text, bool is_error) {
  title_->setForegroundRole(is_error ? kAlarmRole : QPalette::WindowText);
  title_->show_text(title);
  text_->show_text(text);
}

void Notice::set(const Error& error) { set(to_qt(error.cause), to_qt(error.remedy), true); }

void Notice::add_icon(const QIcon& icon) {
  auto* picture = new QLabel;
  picture->setTextFormat(Qt::PlainText);
  picture->setPixmap(icon.pixmap(QSize(88, 88), devicePixelRatioF()));
  static_cast<QVBoxLayout*>(layout())->insertWidget(1, picture, 0, Qt::AlignCenter);
}

QPushButton* Notice::add_button(const char* name, const QString& caption,
                                const std::function<void()>& action) {
  QPushButton* made = button(name, caption, action);
  buttons_->insertWidget(buttons_->count() - 1, made);
  return made;
}

Banner::Banner(const char* name, QColor Theme::* colour)
    : colour_(colour), text_(new Text("text")) {
  setObjectName(name);
  auto* dismiss = new QToolButton;
  dismiss->setText("Dismiss");
  connect(dismiss, &QToolButton::clicked, this, &QWidget::hide);
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(14, 5, 8, 5);
  row->addWidget(text_, 1);
  row->addWidget(dismiss);
  hide();
}

void Banner::show_text(const QString& text) {
  text_->setText(text);
  setVisible(!text.isEmpty());
}

void Banner::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().tint(theme().*colour_, 0.16F));
  painter.fillRect(0, 0, 4, height(), theme().*colour_);
}

QTableView* row_table(const char* name, QAbstractItemModel* model) {
  auto* table = new QTableView;
  table->setObjectName(name);
  table->setAccessibleName(name);
  table->setModel(model);
  table->setFrameShape(QFrame::NoFrame);
  table->setSelectionBehavior(QAbstractItemView::SelectRows);
  table->setSelectionMode(QAbstractItemView::SingleSelection);
  table->setAlternatingRowColors(true);
  table->setShowGrid(false);
  table->setWordWrap(false);
  table->setTabKeyNavigation(false);
  table->setCornerButtonEnabled(false);
  table->setTextElideMode(Qt::ElideMiddle);
  table->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
  table->verticalHeader()->hide();
  table->verticalHeader()->setSectionResizeMode(QHeaderView::Fixed);
  table->verticalHeader()->setDefaultSectionSize(table->fontMetrics().height() + 8);
  table->horizontalHeader()->setHighlightSections(false);
  table->horizontalHeader()->setStretchLastSection(true);
  return table;
}

void size_columns(QTableView& table, std::initializer_list<int> digits) {
  int column = 0;
  for (const int count : digits)
    table.setColumnWidth(column++, count * table.fontMetrics().horizontalAdvance('0') + 12);
}

}  // namespace unpin::gui
