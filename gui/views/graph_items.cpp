#include "views/graph_items.h"

#include <QGraphicsScene>

#include "models/strings.h"

namespace unpin::gui {
namespace {

enum Layer : uint8_t { Cycles, Arrows, Boxes, AdvisedArrows };

QRectF with_margin(const QRectF& rect) {
  return rect.adjusted(-kInkMargin, -kInkMargin, kInkMargin, kInkMargin);
}

class CycleItem final : public QGraphicsItem {
 public:
  CycleItem(const GraphView& view, size_t index)
      : view_(view),
        caption_(to_qt(view.drawing()->diagram.cycles[index])),
        rect_(view.drawing()->placement.cycles[index]) {
    setZValue(Cycles);
  }

  QRectF boundingRect() const override { return with_margin(rect_); }

  void paint(QPainter* painter, const QStyleOptionGraphicsItem*, QWidget*) override {
    paint_cycle(*painter, view_.fonts(), caption_, rect_);
  }

 private:
  const GraphView& view_;
  QString caption_;
  QRectF rect_;
};

class BoxItem final : public Piece {
 public:
  BoxItem(const GraphView& view, size_t index)
      : view_(view),
        box_(view.drawing()->diagram.boxes[index]),
        rect_(view.drawing()->placement.boxes[index]) {
    setZValue(Boxes);
    setFlag(ItemIsSelectable);
    const char* hint = box_.node == NodeId::None ? "" : "\nDouble-click to bring in its holders.";
    setToolTip(
        plain_tooltip(to_qt(box_.tooltip) + (box_.fold ? "\nDouble-click to unfold." : hint)));
  }

  const Box* box() const override { return &box_; }
  QPointF anchor() const override { return rect_.center(); }
  QRectF boundingRect() const override { return with_margin(rect_); }

  QPainterPath shape() const override {
    QPainterPath path;
    path.addRect(rect_);
    return path;
  }

  void paint(QPainter* painter, const QStyleOptionGraphicsItem*, QWidget* screen) override {
    BoxState state = view_.state_of(box_);
    state.is_selected = screen != nullptr && isSelected();
    paint_box(*painter, view_.fonts(), box_, rect_, state);
  }

 private:
  const GraphView& view_;
  const Box& box_;
  QRectF rect_;
};

class ArrowItem final : public Piece {
 public:
  ArrowItem(const GraphView& view, size_t index)
      : view_(view),
        arrow_(view.drawing()->diagram.arrows[index]),
        route_(view.drawing()->placement.arrows[index]) {
    setZValue(arrow_.fixes == 0 ? Arrows : AdvisedArrows);
    setFlag(ItemIsSelectable);
    setAcceptHoverEvents(true);
    if (arrow_.cuts) setCursor(Qt::PointingHandCursor);
    setToolTip(plain_tooltip(explanation()));

    QPainterPathStroker stroker;
    stroker.setWidth(14);
    QPainterPath line = route_.line;
    line.lineTo(route_.tip);
    shape_ = stroker.createStroke(line);
    QPainterPath label;
    label.addRect(route_.label);
    shape_ |= label;
  }

  const Arrow* arrow() const override { return &arrow_; }
  QRectF boundingRect() const override { return with_margin(shape_.boundingRect()); }
  QPainterPath shape() const override { return shape_; }

  QPointF anchor() const override {
    return route_.label.isEmpty() ? route_.line.pointAtPercent(0.5)
                                  : QPointF(route_.label.left() + 20, route_.label.center().y());
  }

  void paint(QPainter* painter, const QStyleOptionGraphicsItem*, QWidget* screen) override {
    const ArrowState state{
        .is_selected = screen != nullptr && isSelected(),
        .is_hovered = screen != nullptr && is_hovered_,
        .is_advised = arrow_.is_in_fix(view_.marks().fix),
        .is_cut = is_cut(arrow_, view_.marks().cuts),
        .is_gone = view_.state_of(view_.drawing()->diagram.boxes[arrow_.from]).is_gone};
    paint_line(*painter, arrow_, route_, state);
    paint_label(*painter, view_.fonts(), arrow_, route_, state);
  }

 protected:
  void hoverEnterEvent(QGraphicsSceneHoverEvent* /*event*/) override { hover(true); }
  void hoverLeaveEvent(QGraphicsSceneHoverEvent* /*event*/) override { hover(false); }

 private:
  void hover(bool is_hovered) {
    is_hovered_ = is_hovered;
    update();
  }

  QString explanation() const {
    QStringList lines{to_qt(arrow_.cuts ? arrow_.cuts->label : arrow_.label)};
    if (arrow_.is_inferred) lines << "Inferred: found by scanning memory, not by decoding it.";
    if (arrow_.needs_key()) lines << "It holds for as long as the entry's key lives.";
    if (arrow_.is_weak()) lines << "Weak: by itself it keeps nothing alive.";
    if (arrow_.cuts) {
      lines << "Click to cut, or restore, every edge of this name.";
    } else if (!arrow_.is_weak() && arrow_.edge != EdgeId::None) {
      lines << "It cannot be changed from Python.";
    }
    return lines.join('\n').trimmed();
  }

  const GraphView& view_;
  const Arrow& arrow_;
  const Route& route_;
  QPainterPath shape_;
  bool is_hovered_ = false;
};

}  // namespace

std::vector<Piece*> populate_scene(GraphView& view) {
  const Diagram& diagram = view.drawing()->diagram;
  std::vector<Piece*> pieces;
  pieces.reserve(diagram.boxes.size() + diagram.arrows.size());
  for (size_t index = 0; index < diagram.boxes.size(); ++index)
    pieces.push_back(new BoxItem(view, index));
  for (size_t index = 0; index < diagram.arrows.size(); ++index)
    pieces.push_back(new ArrowItem(view, index));
  for (Piece* piece : pieces) view.scene()->addItem(piece);
  for (size_t index = 0; index < diagram.cycles.size(); ++index)
    view.scene()->addItem(new CycleItem(view, index));
  return pieces;
}

}  // namespace unpin::gui
