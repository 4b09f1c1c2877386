#include "views/graph_view.h"

#include <QApplication>
#include <QScrollBar>
#include <QWheelEvent>
#include <cmath>

#include "views/graph_items.h"

namespace unpin::gui {
namespace {

constexpr qreal kLeastScale = 0.05, kMostScale = 5;
// A new drawing is neither blown up, nor shrunk until it cannot be read.
constexpr qreal kLeastFirstScale = 0.52, kMostFirstScale = 1.3;
constexpr qreal kZoomStep = 1.25;
// Room to drag a drawing anywhere in the window.
constexpr qreal kSlack = 4000;

}  // namespace

GraphView::GraphView() {
  setObjectName("graph");
  setAccessibleName("Graph of references");
  setScene(new QGraphicsScene(this));
  scene()->setItemIndexMethod(QGraphicsScene::NoIndex);
  setFrameShape(NoFrame);
  setRenderHints(QPainter::Antialiasing | QPainter::TextAntialiasing);
  viewport()->setCursor(Qt::OpenHandCursor);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setResizeAnchor(AnchorViewCenter);
  // A dropped file is the window's business.
  setAcceptDrops(false);
}

void GraphView::show_drawing(std::shared_ptr<const Drawing> drawing, std::optional<NodeId> around) {
  const Piece* before = around ? piece_of(*around) : nullptr;
  const QPoint place = before == nullptr ? QPoint() : mapFromScene(before->anchor());
  const qreal scale = transform().m11();
  pieces_.clear();
  scene()->clear();
  drawing_ = std::move(drawing);
  if (!drawing_) return;
  pieces_ = populate_scene(*this);
  drawn_area_ = scene()->itemsBoundingRect();
  setSceneRect(drawn_area_.adjusted(-kSlack, -kSlack, kSlack, kSlack));

  Piece* after = around ? piece_of(*around) : nullptr;
  select(after);
  if (before == nullptr || after == nullptr) follows_window_ = true;
  if (follows_window_) return frame();
  scale_to(scale);
  pan(mapFromScene(after->anchor()) - place);
}

void GraphView::set_marks(Marks marks) {
  marks_ = std::move(marks);
  viewport()->update();
}

BoxState GraphView::state_of(const gui::Box& box) const {
  const auto own = marks_.released.find(box.node);
  if (own == marks_.released.end()) return {};
  if (box.buffer_node != NodeId::None && !marks_.released.contains(box.buffer_node))
    return {.liveness = "buffer still held"};
  return {.is_gone = true, .liveness = own->second == Life::Freed ? "freed" : "freed by gc"};
}

Piece* GraphView::piece_of(NodeId node) const {
  const auto found = std::ranges::find_if(pieces_, [&](const Piece* piece) {
    return piece->box() != nullptr && piece->box()->node == node;
  });
  return found == pieces_.end() ? nullptr : *found;
}

Piece* GraphView::piece_at(const QPoint& position) const {
  return dynamic_cast<Piece*>(itemAt(position));
}

const Piece* GraphView::selected_piece() const {
  const auto found = std::ranges::find_if(pieces_, &Piece::isSelected);
  return found == pieces_.end() ? nullptr : *found;
}

void GraphView::select(Piece* piece) {
  scene()->clearSelection();
  if (piece != nullptr) piece->setSelected(true);
}

void GraphView::scale_to(qreal scale) {
  scale = std::clamp(scale, kLeastScale, kMostScale);
  setTransform(QTransform::fromScale(scale, scale));
}

qreal GraphView::fitting_scale() const {
  return std::min((viewport()->width() - 8) / drawn_area_.width(),
                  (viewport()->height() - 8) / drawn_area_.height());
}

void GraphView::pan(QPoint by) {
  horizontalScrollBar()->setValue(horizontalScrollBar()->value() + by.x());
  verticalScrollBar()->setValue(verticalScrollBar()->value() + by.y());
}

/// All of the drawing if it can then be read, or else the part around what matters most.
void GraphView::frame() {
  if (!drawing_) return;
  scale_to(std::clamp(fitting_scale(), kLeastFirstScale, kMostFirstScale));
  const auto advised = std::ranges::find_if(pieces_, [&](const Piece* piece) {
    return piece->arrow() != nullptr && piece->arrow()->is_in_fix(marks_.fix);
  });
  const Piece* focus = selected_piece();
  if (focus == nullptr && advised != pieces_.end()) focus = *advised;
  const QPointF wanted = focus == nullptr ? drawn_area_.topLeft() : focus->anchor();
  const QSizeF spare =
      (drawn_area_.size() - viewport()->size() / transform().m11()).expandedTo({0, 0}) / 2;
  const QPointF centre = drawn_area_.center();
  centerOn(std::clamp(wanted.x(), centre.x() - spare.width(), centre.x() + spare.width()),
           std::clamp(wanted.y(), centre.y() - spare.height(), centre.y() + spare.height()));
}

void GraphView::fit() {
  if (!drawing_) return;
  follows_window_ = fitting_scale() >= kLeastFirstScale;
  scale_to(std::min(fitting_scale(), kMostFirstScale));
  centerOn(drawn_area_.center());
}

void GraphView::zoom_by(qreal factor) {
  follows_window_ = false;
  scale_to(transform().m11() * factor);
}

void GraphView::resizeEvent(QResizeEvent* event) {
  QGraphicsView::resizeEvent(event);
  if (follows_window_) frame();
}

void GraphView::wheelEvent(QWheelEvent* event) {
  follows_window_ = false;
  // Two fingers on a touchpad pan; a wheel, or either with Ctrl, zooms about the pointer.
  const bool is_touchpad = event->deviceType() == QInputDevice::DeviceType::TouchPad;
  if (is_touchpad && !event->modifiers().testFlag(Qt::ControlModifier))
    return QGraphicsView::wheelEvent(event);
  const QPoint pointer = event->position().toPoint();
  const QPointF under = mapToScene(pointer);
  zoom_by(std::pow(kZoomStep, event->angleDelta().y() / 120.0));
  pan(mapFromScene(under) - pointer);
}

void GraphView::mousePressEvent(QMouseEvent* event) {
  if (event->button() != Qt::RightButton) drag_ = {event->pos()};
}

// Qt's own dragging does not start on an item, and a zoomed graph is mostly items.
void GraphView::mouseMoveEvent(QMouseEvent* event) {
  if (!drag_) return QGraphicsView::mouseMoveEvent(event);
  const QPoint step = drag_->last - event->pos();
  if (!drag_->has_moved && step.manhattanLength() < QApplication::startDragDistance()) return;
  drag_ = {event->pos(), true};
  follows_window_ = false;
  pan(step);
}

void GraphView::mouseReleaseEvent(QMouseEvent* event) {
  const std::optional<Drag> drag = std::exchange(drag_, std::nullopt);
  if (!drag || drag->has_moved || event->button() != Qt::LeftButton) return;
  Piece* piece = piece_at(event->pos());
  select(piece);
  if (piece != nullptr && piece->arrow() != nullptr) Q_EMIT arrow_chosen(*piece->arrow());
}

void GraphView::mouseDoubleClickEvent(QMouseEvent* event) {
  const Piece* piece = piece_at(event->pos());
  if (event->button() == Qt::LeftButton && piece != nullptr && piece->box() != nullptr)
    Q_EMIT box_opened(*piece->box());
}

void GraphView::contextMenuEvent(QContextMenuEvent* event) {
  if (event->reason() == QContextMenuEvent::Mouse) select(piece_at(event->pos()));
  Q_EMIT menu_wanted(event->globalPos());
}

/// To the nearest piece that way, where straight ahead counts as nearer.
void GraphView::move_selection(QPointF direction) {
  const Piece* current = selected_piece();
  const QPointF from =
      current == nullptr ? drawn_area_.center() - direction * kSlack : current->anchor();
  Piece* best = nullptr;
  qreal least = INFINITY;
  for (Piece* piece : pieces_) {
    const QPointF step = piece->anchor() - from;
    const qreal ahead = QPointF::dotProduct(step, direction);
    const qreal aside = (step - direction * ahead).manhattanLength();
    const qreal cost = ahead + aside * (direction.y() == 0 ? 3 : 0.3);
    if (ahead < 1 || cost >= least) continue;
    least = cost;
    best = piece;
  }
  if (best == nullptr) return;
  select(best);
  ensureVisible(QRectF(best->anchor(), QSizeF(1, 1)), 120, 60);
}

void GraphView::keyPressEvent(QKeyEvent* event) {
  const Piece* piece = selected_piece();
  switch (event->key()) {
    case Qt::Key_Up: return move_selection({0, -1});
    case Qt::Key_Down: return move_selection({0, 1});
    case Qt::Key_Left: return move_selection({-1, 0});
    case Qt::Key_Right: return move_selection({1, 0});
    case Qt::Key_Plus:
    case Qt::Key_Equal: return zoom_by(kZoomStep);
    case Qt::Key_Minus: return zoom_by(1 / kZoomStep);
    case Qt::Key_0: return fit();
    case Qt::Key_Return:
    case Qt::Key_Enter:
    case Qt::Key_Space:
      if (piece != nullptr && piece->box() != nullptr) Q_EMIT box_opened(*piece->box());
      if (piece != nullptr && piece->arrow() != nullptr) Q_EMIT arrow_chosen(*piece->arrow());
      return;
    default: QGraphicsView::keyPressEvent(event);
  }
}

}  // namespace unpin::gui
