#pragma once

#include <QSlider>

#include "models/session.h"
#include "report/growth_chart.h"

namespace unpin::gui {

/// The series' curves, over a slider whose handle is under the chosen step.
class StepChart : public QWidget {
 public:
  explicit StepChart(Session& session);

  void set_measure(Measure measure);
  const Chart& chart() const { return chart_; }
  qreal x_of(size_t step) const;

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;

 private:
  void lay_out();
  void show_step();
  std::span<const Step> steps() const;
  int position_of(size_t step) const;
  void follow_slider(int position);
  size_t step_at(qreal x) const;
  qreal y_of(int64_t value) const;
  QPen pen_of(size_t curve) const;
  void paint_key(QPainter& painter) const;
  void paint_axes(QPainter& painter) const;
  void paint_curve(QPainter& painter, size_t index) const;

  Session& session_;
  QSlider* slider_;
  Measure measure_ = Measure::Bytes;
  Chart chart_;
  QRectF plot_;
};

}  // namespace unpin::gui
