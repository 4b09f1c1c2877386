#include "views/step_chart.h"

#include <QHelpEvent>
#include <QPainter>
#include <QStyle>
#include <QToolTip>
#include <array>

#include "base/text.h"
#include "models/step_series.h"
#include "models/strings.h"
#include "report/steps_report.h"
#include "views/widgets.h"

namespace unpin::gui {
namespace {

constexpr int kChartGap = 8, kKeyStroke = 20;
// Closer than this, a dot for each step would only thicken the line.
constexpr qreal kRoomForDots = 14;
constexpr std::array kCurveColours{&Theme::tensor, &Theme::graph,   &Theme::closure,
                                   &Theme::frame,  &Theme::ordered, &Theme::native};

}  // namespace

StepChart::StepChart(Session& session) : session_(session), slider_(new QSlider(this)) {
  setObjectName("chart");
  setAccessibleName("Memory over the steps");
  setFont(ui_font(0.92));
  setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
  setFocusProxy(slider_);
  slider_->setOrientation(Qt::Horizontal);
  setMinimumHeight(6 * fontMetrics().height() + slider_->sizeHint().height() + kChartGap);
  slider_->setObjectName("step");
  slider_->setAccessibleName("Step");
  connect(slider_, &QSlider::valueChanged, this, &StepChart::follow_slider);
  connect(slider_, &QSlider::sliderReleased, this, &StepChart::show_step);
  connect(&session, &Session::step_chosen, this, &StepChart::show_step);
  for (const auto signal : {&Session::opened, &Session::selected})
    connect(&session, signal, this, &StepChart::lay_out);
}

void StepChart::set_measure(Measure measure) {
  measure_ = measure;
  lay_out();
}

std::span<const Step> StepChart::steps() const {
  return session_.series() == nullptr ? std::span<const Step>() : session_.series()->steps();
}

void StepChart::lay_out() {
  if (steps().empty()) return;
  const int line = fontMetrics().height();
  const int slider = slider_->sizeHint().height();
  plot_ = QRectF(rect()).adjusted(0, 1.5 * line + kChartGap, 0, -(line + slider + kChartGap));
  const Finding* finding = session_.finding();
  chart_ = make_chart(steps(), measure_, std::span(&finding, size_t{finding != nullptr}),
                      std::clamp(1 + static_cast<int>(plot_.height() / (1.3 * line)), 2, 7));
  // Wide enough for most labels, or the slider would shift under the pointer as they change.
  int labels = fontMetrics().horizontalAdvance("+000 MiB");
  for (const Tick& tick : chart_.ticks)
    labels = std::max(labels, fontMetrics().horizontalAdvance(to_qt(tick.label)));
  const int handle = style()->pixelMetric(QStyle::PM_SliderLength, nullptr, slider_);
  plot_.adjust(labels + 2 * kChartGap, 0, -(handle + kChartGap), 0);
  slider_->setGeometry(qRound(plot_.left()) - handle / 2, height() - slider - 2,
                       qRound(plot_.width()) + handle, slider);
  show_step();
}

void StepChart::show_step() {
  const QSignalBlocker quiet(slider_);
  const int count = static_cast<int>(steps().size());
  slider_->setRange(0, steps().empty() ? 0 : position_of(steps().size() - 1));
  slider_->setPageStep(std::max(1, slider_->maximum() / 10));
  if (!steps().empty()) slider_->setValue(position_of(session_.step()));
  slider_->setEnabled(count > 1);
  update();
}

/// The slider counts the program's steps, as the chart does, though only some have a snapshot.
int StepChart::position_of(size_t step) const {
  const uint64_t span =
      std::min<uint64_t>(steps().back().number - steps().front().number, 1U << 30U);
  return qRound(place_of(steps(), step) * static_cast<qreal>(span));
}

void StepChart::follow_slider(int position) {
  const size_t shown = session_.step();
  size_t step = step_at(plot_.left() + plot_.width() * position / std::max(slider_->maximum(), 1));
  // A key moves the handle by less than the gap between two snapshots.
  if (step == shown && !slider_->isSliderDown() && position != position_of(shown))
    step = position > position_of(shown) ? shown + 1 : shown - 1;
  session_.go_to_step(step);
}

qreal StepChart::x_of(size_t step) const {
  return plot_.left() + plot_.width() * place_of(steps(), step);
}

size_t StepChart::step_at(qreal x) const {
  size_t nearest = 0;
  for (size_t step = 1; step < steps().size(); ++step) {
    if (std::abs(x_of(step) - x) < std::abs(x_of(nearest) - x)) nearest = step;
  }
  return nearest;
}

qreal StepChart::y_of(int64_t value) const {
  return plot_.bottom() - plot_.height() * chart_.height_of(value);
}

QPen StepChart::pen_of(size_t curve) const {
  if (chart_.lines[curve].is_finding)
    return {theme().of(session_.finding()->verdict), 2, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin};
  // A line that another runs along is a pale band under it.
  const uint32_t width = chart_.lines[curve].width;
  const QColor colour = theme().*kCurveColours[curve % kCurveColours.size()];
  return {width > 2 ? theme().tint(colour, 0.55F) : colour, static_cast<qreal>(width),
          curve < kCurveColours.size() ? Qt::SolidLine : Qt::DotLine, Qt::RoundCap, Qt::RoundJoin};
}

void StepChart::paint_key(QPainter& painter) const {
  QRectF room(kChartGap, kChartGap / 2.0, width() - 2 * kChartGap, fontMetrics().height());
  for (size_t index = 0; index < chart_.lines.size() && room.width() > 2 * kKeyStroke; ++index) {
    painter.setPen(pen_of(index));
    painter.drawLine(
        QLineF(room.left(), room.center().y(), room.left() + kKeyStroke, room.center().y()));
    room.adjust(kKeyStroke + 5, 0, 0, 0);
    const QString name = fontMetrics().elidedText(to_qt(chart_.lines[index].name), Qt::ElideRight,
                                                  static_cast<int>(room.width()));
    painter.setPen(theme().text);
    painter.drawText(room, Qt::AlignVCenter, name);
    room.adjust(fontMetrics().horizontalAdvance(name) + 2 * kChartGap, 0, 0, 0);
  }
}

void StepChart::paint_axes(QPainter& painter) const {
  const qreal line = fontMetrics().height();
  for (const Tick& tick : chart_.ticks) {
    const qreal y = std::round(y_of(tick.value));
    painter.fillRect(QRectF(plot_.left(), y, plot_.width(), 1),
                     tick.value == 0 ? theme().line : theme().rule);
    painter.setPen(theme().dim);
    painter.drawText(QRectF(0, y - line / 2, plot_.left() - kChartGap, line),
                     Qt::AlignRight | Qt::AlignVCenter, to_qt(tick.label));
  }
  const auto number = [&](size_t step) { return to_qt(format_count(steps()[step].number)); };
  const qreal room = fontMetrics().horizontalAdvance(number(steps().size() - 1)) + 2 * kChartGap;
  const qreal middle = plot_.bottom() + 4 + line / 2;
  const qreal chosen = x_of(session_.step());
  qreal free_from = 0;
  for (size_t step = 0; step < steps().size(); ++step) {
    if (x_of(step) < free_from) continue;
    free_from = x_of(step) + 1.5 * room;
    if (std::abs(x_of(step) - chosen) < room) continue;
    painter.drawText(QRectF(x_of(step) - room / 2, middle - line / 2, room, line), Qt::AlignCenter,
                     number(step));
  }
  painter.drawText(QRectF(0, middle, plot_.left() - 2 * kChartGap, height() - middle),
                   Qt::AlignRight | Qt::AlignVCenter, "step");

  painter.fillRect(QRectF(std::round(chosen) - 1, plot_.top() - 4, 2, plot_.height() + 8),
                   theme().tint(theme().accent, 0.55F));
  const QFont bold = ui_font(0.85, true);
  const qreal badge = QFontMetricsF(bold).horizontalAdvance(number(session_.step())) + 12;
  paint_badge(painter, {std::min(chosen - badge / 2, width() - badge - 1), middle},
              number(session_.step()), theme().accent, bold);
}

void StepChart::paint_curve(QPainter& painter, size_t index) const {
  QPolygonF points;
  for (const int64_t value : chart_.lines[index].values)
    points << QPointF(x_of(points.size()), y_of(value));
  const QPen pen = pen_of(index);
  painter.setPen(pen);
  painter.drawPolyline(points);
  painter.setPen(Qt::NoPen);
  painter.setBrush(pen.color());
  if (plot_.width() >= kRoomForDots * static_cast<qreal>(points.size() - 1)) {
    for (const QPointF& point : points)
      painter.drawEllipse(point, pen.widthF() / 2 + 1.5, pen.widthF() / 2 + 1.5);
  }
  painter.setPen(QPen(theme().canvas, 1.5));
  painter.drawEllipse(points[static_cast<qsizetype>(session_.step())], pen.widthF() / 2 + 4,
                      pen.widthF() / 2 + 4);
}

void StepChart::paintEvent(QPaintEvent* /*event*/) {
  if (steps().empty()) return;
  QPainter painter(this);
  painter.setPen(theme().rule);
  painter.setBrush(theme().canvas);
  painter.drawRect(rect().adjusted(0, 0, -1, -1));
  painter.setRenderHint(QPainter::Antialiasing);
  paint_key(painter);
  paint_axes(painter);
  for (size_t index = 0; index < chart_.lines.size(); ++index) paint_curve(painter, index);
}

bool StepChart::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip || steps().empty()) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const std::string text = describe_last_step(steps().first(step_at(help->x()) + 1));
  QToolTip::showText(help->globalPos(), plain_tooltip(to_qt(text)), this);
  return true;
}

void StepChart::resizeEvent(QResizeEvent* /*event*/) { lay_out(); }

void StepChart::mousePressEvent(QMouseEvent* event) {
  slider_->setFocus();
  mouseMoveEvent(event);
}

void StepChart::mouseMoveEvent(QMouseEvent* event) {
  if (event->buttons().testFlag(Qt::LeftButton) && !steps().empty())
    session_.go_to_step(step_at(event->position().x()));
}

}  // namespace unpin::gui
