#pragma once

#include <QWidget>

#include "models/tensor_model.h"

namespace unpin::gui {

/// The bytes of the table's rows: devices, their owners, and the buffers of each.
class TreemapView : public QWidget {
  Q_OBJECT

 public:
  /// A device, an owner or a buffer. Parents come before their children.
  struct Tile {
    QRectF rect;
    QString name;
    uint64_t bytes = 0;
    uint32_t share = kNone;  // kNone for a device
    uint32_t row = kNone;    // kNone unless it is one buffer
    bool is_leaf = false;    // a buffer, or the rest of an owner's
  };

  explicit TreemapView(TensorModel& model);

  const std::vector<Tile>& tiles() const { return tiles_; }
  void mark_row(uint32_t row);
  /// False if no owner or buffer is marked.
  bool ask_why();

 Q_SIGNALS:
  void row_chosen(uint32_t row);

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  void arrange();
  void add_device(StringId device, uint64_t bytes, const QRectF& rect);
  void add_share(uint32_t index, const QRectF& rect);
  void paint_tile(QPainter& painter, const Tile& tile) const;
  const Tile* tile_at(QPointF position) const;
  QString tooltip_of(const Tile& tile) const;
  QRectF below_title(const QRectF& rect) const;

  TensorModel& model_;
  std::vector<Tile> tiles_;
  uint32_t marked_share_ = kNone;
  uint32_t marked_row_ = kNone;
};

}  // namespace unpin::gui
