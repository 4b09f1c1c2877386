#pragma once

#include <QWidget>

#include "models/peak_model.h"

namespace unpin::gui {

/// The bytes in use over the run, stacked by holder, with a key beside them.
class PeakChart : public QWidget {
  Q_OBJECT

 public:
  explicit PeakChart(const PeakModel& model);

  /// -1 for none.
  void mark(int band);
  /// The middle of a band at the peak.
  QPoint centre_of(int band) const;

 Q_SIGNALS:
  void chosen(int band);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  QRectF plot() const;
  QRectF key_of(int band) const;
  QPointF point_at(double column, uint64_t bytes) const;
  uint64_t top_of(int band, size_t column) const;
  int bands() const { return static_cast<int>(model_.curve().bands.size()); }
  void paint_band(QPainter& painter, int band) const;
  void paint_high(QPainter& painter) const;

  const PeakModel& model_;
  int marked_ = -1;
};

}  // namespace unpin::gui
