#pragma once

#include <QWidget>

#include "models/host_model.h"

namespace unpin::gui {

/// The resident bytes as nested tiles, one for each line.
class HostTreemap : public QWidget {
  Q_OBJECT

 public:
  struct Tile {
    QRectF rect;
    const BreakdownLine* line;
  };

  explicit HostTreemap(const HostModel& model);

  /// Parents come before their children.
  const std::vector<Tile>& tiles() const { return tiles_; }
  void mark(std::string line);

 Q_SIGNALS:
  void chosen(const QString& line);

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;

 private:
  void arrange();
  void add_parts(const BreakdownLine* whole, const QRectF& rect);
  const Tile* tile_at(QPointF position) const;

  const HostModel& model_;
  std::vector<Tile> tiles_;
  std::string marked_;
};

}  // namespace unpin::gui
