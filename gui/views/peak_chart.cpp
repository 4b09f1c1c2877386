#include "views/peak_chart.h"

#include <QMouseEvent>
#include <QPainter>

#include "base/text.h"
#include "models/strings.h"
#include "report/peak_wording.h"
#include "views/theme.h"

namespace unpin::gui {

PeakChart::PeakChart(const PeakModel& model) : model_(model) {
  setObjectName("timeline");
  setAccessibleName("Memory over the run, by holder");
  setFocusPolicy(Qt::StrongFocus);
  setMinimumHeight(12 * fontMetrics().height());
  connect(&model, &PeakModel::curve_changed, this, [this] { update(); });
}

void PeakChart::mark(int band) {
  marked_ = band;
  update();
}

QRectF PeakChart::plot() const {
  const int line = fontMetrics().height();
  return QRectF(rect()).adjusted(10, 1.6 * line, -0.32 * width(), -1.5 * line);
}

QRectF PeakChart::key_of(int band) const {
  const qreal line = 1.3 * fontMetrics().height(), left = plot().right() + 14;
  return {left, plot().top() + (bands() - 1 - band) * line, width() - left - 6, line};
}

QPointF PeakChart::point_at(double column, uint64_t bytes) const {
  const double share =
      static_cast<double>(bytes) / static_cast<double>(std::max<uint64_t>(model_.high(), 1));
  return plot().bottomLeft() +
         QPointF(plot().width() * column / Curve::kColumns, -plot().height() * share);
}

uint64_t PeakChart::top_of(int band, size_t column) const {
  uint64_t sum = 0;
  for (int below = 0; below <= band; ++below) sum += model_.curve().bands[below][column];
  return sum;
}

QPoint PeakChart::centre_of(int band) const {
  const uint32_t column = model_.curve().column_of_high;
  return point_at(column + 0.5, (top_of(band - 1, column) + top_of(band, column)) / 2).toPoint();
}

/// Down to the axis, since the bands below it are painted later.
void PeakChart::paint_band(QPainter& painter, int band) const {
  const PeakReport& report = *model_.report();
  QPolygonF outline{point_at(0, 0)};
  for (uint32_t column = 0; column < Curve::kColumns; ++column)
    outline << point_at(column, top_of(band, column)) << point_at(column + 1, top_of(band, column));
  outline << point_at(Curve::kColumns, 0);
  const QColor own(colour_of_band(report, band));
  painter.setPen(Qt::NoPen);
  painter.setBrush(marked_ < 0 || marked_ == band ? own : theme().tint(own, 0.45F));
  painter.drawPolygon(outline);
  const QRectF key = key_of(band);
  painter.drawRect(QRectF(key.left(), key.center().y() - 5, 10, 10));
  painter.setPen(theme().text);
  painter.setFont(ui_font(0.95, marked_ == band));
  const QRectF room = key.adjusted(16, 0, 0, 0);
  painter.drawText(
      room, Qt::AlignVCenter,
      painter.fontMetrics().elidedText(to_qt(name_of_band(report, band)), Qt::ElideMiddle,
                                       static_cast<int>(room.width())));
}

void PeakChart::paint_high(QPainter& painter) const {
  const Curve& curve = model_.curve();
  const QPointF top = point_at(curve.column_of_high + 0.5, curve.high);
  painter.setPen(QPen(theme().text, 1, Qt::DashLine));
  painter.drawLine(point_at(0, curve.high), point_at(Curve::kColumns, curve.high));
  painter.drawLine(top, QPointF(top.x(), plot().bottom()));
  const QString was =
      curve.high == model_.high() ? "" : to_qt(", from " + format_bytes(model_.high()));
  const QString text = to_qt("peak " + format_bytes(curve.high)) + was;
  painter.setFont(ui_font(1, true));
  const qreal half = painter.fontMetrics().horizontalAdvance(text) / 2.0;
  painter.drawText(
      QPointF(std::max(plot().left(), std::min(top.x() - half, plot().right() - 2 * half)),
              top.y() - 6),
      text);
}

void PeakChart::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().canvas);
  if (model_.report() == nullptr) return;
  for (int band = bands(); band-- > 0;) paint_band(painter, band);
  paint_high(painter);
  painter.setFont(ui_font(0.9));
  painter.setPen(theme().dim);
  painter.drawText(QRectF(plot().bottomLeft(), QPointF(plot().right(), height())),
                   Qt::AlignRight | Qt::AlignVCenter, to_qt(kPeakAxis) + " →");
}

void PeakChart::mousePressEvent(QMouseEvent* event) {
  const QPointF at = event->position();
  const auto column = static_cast<size_t>(std::clamp(
      (at.x() - plot().left()) / plot().width() * Curve::kColumns, 0.0, Curve::kColumns - 1.0));
  for (int band = 0; band < bands(); ++band) {
    const bool is_on_band = plot().contains(at) && at.y() >= point_at(0, top_of(band, column)).y();
    if (is_on_band || key_of(band).contains(at)) return Q_EMIT chosen(band);
  }
}

void PeakChart::keyPressEvent(QKeyEvent* event) {
  const int step = int{event->key() == Qt::Key_Up} - int{event->key() == Qt::Key_Down};
  if (step == 0 || bands() == 0) return QWidget::keyPressEvent(event);
  Q_EMIT chosen(std::clamp(marked_ + step, 0, bands() - 1));
}

}  // namespace unpin::gui
