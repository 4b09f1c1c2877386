#pragma once

#include <QGraphicsItem>
#include <QGraphicsView>
#include <memory>

#include "views/ink.h"

namespace unpin::gui {

struct Drawing {
  Diagram diagram;
  Placement placement;
};

/// What is laid over a drawing without moving anything in it.
struct Marks {
  size_t fix = 0;
  std::vector<EdgeName> cuts;
  std::map<NodeId, Life> released;
};

/// A box or an arrow on the scene.
class Piece : public QGraphicsItem {
 public:
  virtual const Box* box() const { return nullptr; }
  virtual const Arrow* arrow() const { return nullptr; }
  /// A point of the scene that is on it.
  virtual QPointF anchor() const = 0;
};

/// Shows a drawing, and turns the mouse and the keyboard into requests.
class GraphView : public QGraphicsView {
  Q_OBJECT

 public:
  GraphView();

  /// With `around`, the zoom is kept and the box of that node stays where it is if it can.
  void show_drawing(std::shared_ptr<const Drawing> drawing, std::optional<NodeId> around = {});
  void set_marks(Marks marks);

  /// Null when there is none.
  const Drawing* drawing() const { return drawing_.get(); }
  const Marks& marks() const { return marks_; }
  const GraphFonts& fonts() const { return fonts_; }
  const std::vector<Piece*>& pieces() const { return pieces_; }
  const Piece* selected_piece() const;
  BoxState state_of(const gui::Box& box) const;
  QRectF drawn_area() const { return drawn_area_; }

  void zoom_by(qreal factor);
  void fit();

 Q_SIGNALS:
  /// A click or the Enter key on an arrow.
  void arrow_chosen(const unpin::gui::Arrow& arrow);
  /// A double click or the Enter key on a box.
  void box_opened(const unpin::gui::Box& box);
  void menu_wanted(const QPoint& screen_position);

 protected:
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void contextMenuEvent(QContextMenuEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  struct Drag {
    QPoint last;
    bool has_moved = false;
  };

  Piece* piece_at(const QPoint& position) const;
  Piece* piece_of(NodeId node) const;
  void select(Piece* piece);
  void move_selection(QPointF direction);
  void frame();
  void scale_to(qreal scale);
  qreal fitting_scale() const;
  void pan(QPoint by);

  GraphFonts fonts_;
  std::shared_ptr<const Drawing> drawing_;
  Marks marks_;
  std::vector<Piece*> pieces_;
  QRectF drawn_area_;
  std::optional<Drag> drag_;
  bool follows_window_ = true;  // until the user zooms or pans
};

}  // namespace unpin::gui
