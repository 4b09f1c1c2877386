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
  connect(slider_, &QSlider::valueChanged, this, [this](int index) { session_.go_to_step(index); });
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
  chart_ = make_chart(steps(), measure_, session_.finding(),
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
  slider_->setRange(0, count - 1);
  slider_->setPageStep(std::max(1, count / 10));
  slider_->setValue(static_cast<int>(session_.step()));
  slider_->setEnabled(count > 1);
  update();
}

qreal StepChart::x_of(size_t step) const {
  return plot_.left() + plot_.width() * step / std::max<size_t>(steps().size() - 1, 1);
}

size_t StepChart::step_at(qreal x) const {
  return qRound(std::clamp((x - plot_.left()) / plot_.width(), 0.0, 1.0) * (steps().size() - 1));
}

qreal StepChart::y_of(int64_t value) const {
  const int64_t least = chart_.ticks.front().value;
  return plot_.bottom() - plot_.height() * (value - least) / (chart_.ticks.back().value - least);
}

QPen StepChart::pen_of(size_t curve) const {
  if (chart_.curves[curve].is_finding)
    return {theme().of(session_.finding()->verdict), 2, Qt::DashLine, Qt::FlatCap};
  return {theme().*kCurveColours[curve % kCurveColours.size()], 2,
          curve < kCurveColours.size() ? Qt::SolidLine : Qt::DotLine, Qt::RoundCap, Qt::RoundJoin};
}

void StepChart::paint_key(QPainter& painter) const {
  QRectF room(kChartGap, kChartGap / 2.0, width() - 2 * kChartGap, fontMetrics().height());
  for (size_t index = 0; index < chart_.curves.size() && room.width() > 2 * kKeyStroke; ++index) {
    painter.setPen(pen_of(index));
    painter.drawLine(
        QLineF(room.left(), room.center().y(), room.left() + kKeyStroke, room.center().y()));
    room.adjust(kKeyStroke + 5, 0, 0, 0);
    const QString name = fontMetrics().elidedText(to_qt(chart_.curves[index].name), Qt::ElideMiddle,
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
  const auto every =
      static_cast<uint64_t>(round_interval(1.5 * room * steps().size() / plot_.width()));
  for (size_t step = 0; step < steps().size(); ++step) {
    if ((steps().front().number + step) % every != 0 || std::abs(x_of(step) - chosen) < room)
      continue;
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
  for (const int64_t value : chart_.curves[index].values)
    points << QPointF(x_of(points.size()), y_of(value));
  const QPen pen = pen_of(index);
  painter.setPen(pen);
  painter.drawPolyline(points);
  painter.setPen(Qt::NoPen);
  painter.setBrush(pen.color());
  if (x_of(1) - x_of(0) >= kRoomForDots) {
    for (const QPointF& point : points) painter.drawEllipse(point, 2.5, 2.5);
  }
  painter.setPen(QPen(theme().canvas, 1.5));
  painter.drawEllipse(points[static_cast<qsizetype>(session_.step())], 5, 5);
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
  for (size_t index = 0; index < chart_.curves.size(); ++index) paint_curve(painter, index);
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
