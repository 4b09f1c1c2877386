#include "views/treemap_view.h"

#include <QHelpEvent>
#include <QPainter>
#include <QToolTip>

#include "analysis/retention/describe.h"
#include "base/text.h"
#include "layout/treemap.h"
#include "models/list_models.h"
#include "models/strings.h"
#include "views/theme.h"

namespace unpin::gui {
namespace {

// Buffers that would get fewer square pixels share one tile.
constexpr qreal kSmallestTile = 120;

}  // namespace

TreemapView::TreemapView(TensorModel& model) : model_(model) {
  setObjectName("treemap");
  setAccessibleName("Treemap of bytes by device and owner");
  setFocusPolicy(Qt::StrongFocus);
  setMinimumHeight(80);
  connect(&model, &TensorModel::modelReset, this, [this] {
    marked_share_ = marked_row_ = kNone;
    arrange();
  });
}

QRectF TreemapView::below_title(const QRectF& rect) const {
  const int title = fontMetrics().height() + 5;
  const bool has_room = rect.height() > 1.6 * title && rect.width() > 44;
  return rect.adjusted(2, has_room ? title : 2, -2, -2);
}

void TreemapView::arrange() {
  tiles_.clear();
  std::vector<DeviceBytes> devices;
  for (const TensorSelection::Share& share : model_.selection().shares) {
    auto total = std::ranges::find(devices, share.device, &DeviceBytes::device);
    if (total == devices.end()) total = devices.insert(total, {share.device});
    total->bytes += share.bytes;
  }
  std::ranges::stable_sort(devices, std::greater(), &DeviceBytes::bytes);
  std::vector<uint64_t> weights(devices.size());
  std::ranges::transform(devices, weights.begin(), &DeviceBytes::bytes);
  const std::vector<QRectF> rects = squarify(weights, QRectF(rect()).adjusted(6, 2, -6, -6));
  for (size_t index = 0; index < devices.size(); ++index)
    add_device(devices[index].device, weights[index], rects[index]);
  update();
}

void TreemapView::add_device(StringId device, uint64_t bytes, const QRectF& rect) {
  tiles_.push_back({rect, to_qt(model_.table()->snapshot->strings[device]), bytes});
  const std::vector<TensorSelection::Share>& shares = model_.selection().shares;
  std::vector<uint32_t> own;
  std::vector<uint64_t> weights;
  for (uint32_t index = 0; index < shares.size(); ++index) {
    if (shares[index].device != device) continue;
    own.push_back(index);
    weights.push_back(shares[index].bytes);
  }
  const std::vector<QRectF> rects = squarify(weights, below_title(rect));
  for (size_t index = 0; index < own.size(); ++index) {
    if (!rects[index].isEmpty()) add_share(own[index], rects[index]);
  }
}

void TreemapView::add_share(uint32_t index, const QRectF& rect) {
  const TensorTable& table = *model_.table();
  const TensorSelection::Share& share = model_.selection().shares[index];
  const TensorTable::Owner& owner = table.owners[share.owner];
  QString name = to_qt(owner.name);
  if (owner.verdict != Verdict::Held) {
    const QString whole = verdict_word(owner.verdict) + " " + name;
    const bool fits = QFontMetrics(ui_font(1, true)).horizontalAdvance(whole) < rect.width() - 12;
    name = fits ? whole : "⚠ " + name;
  }
  tiles_.push_back({rect, name, share.bytes, index});

  const QRectF inside = below_title(rect.adjusted(1, 1, -1, -1));
  if (inside.isEmpty()) return;
  const qreal pixels_per_byte = inside.width() * inside.height() / share.bytes;
  std::vector<uint64_t> weights;
  uint64_t rest = share.bytes;
  for (const uint32_t row : share.rows) {
    if (table.bytes(row) * pixels_per_byte < kSmallestTile) break;
    weights.push_back(table.bytes(row));
    rest -= table.bytes(row);
  }
  const size_t drawn = weights.size();
  if (rest != 0) weights.push_back(rest);
  const std::vector<QRectF> rects = squarify(weights, inside);
  for (size_t at = 0; at < weights.size(); ++at) {
    const uint32_t row = at < drawn ? share.rows[at] : kNone;
    const std::string name =
        at < drawn ? describe_node(*table.snapshot, table.list.rows[row].shown)
                   : counted(share.rows.size() - drawn, drawn == 0 ? "buffer" : "smaller buffer");
    tiles_.push_back({rects[at], to_qt(name), weights[at], index, row, true});
  }
}

void TreemapView::paint_tile(QPainter& painter, const Tile& tile) const {
  QRectF face = tile.rect;
  if (tile.share != kNone) {
    const uint32_t owner = model_.selection().shares[tile.share].owner;
    const Verdict verdict = model_.table()->owners[owner].verdict;
    const QColor colour = verdict == Verdict::Held ? theme().tensor : theme().of(verdict);
    face = tile.is_leaf ? face.adjusted(0.5, 0.5, -0.5, -0.5) : face.adjusted(1, 1, -1, -1);
    if (!face.isEmpty()) painter.fillRect(face, theme().tint(colour, tile.is_leaf ? 0.14F : 0.36F));
  }
  const QFontMetrics plain = fontMetrics();
  const bool has_title = tile.is_leaf ? face.height() > plain.height() + 4 && face.width() > 60
                                      : below_title(face).top() > face.top() + 2;
  if (!has_title) return;
  painter.setFont(ui_font(tile.is_leaf ? 0.92 : 1, !tile.is_leaf));
  painter.setPen(theme().text);
  const QRectF line(face.left() + 5, face.top() + 2, face.width() - 9, plain.height());
  const auto write = [&](const QRectF& place, const QString& text) {
    painter.drawText(place, Qt::AlignVCenter,
                     painter.fontMetrics().elidedText(text, Qt::ElideRight, qRound(place.width())));
  };
  const QString bytes = to_qt(format_bytes(tile.bytes));
  if (!tile.is_leaf) {
    const QString both = tile.name + " · " + bytes;
    return write(line,
                 painter.fontMetrics().horizontalAdvance(both) <= line.width() ? both : tile.name);
  }
  write(line, bytes);
  painter.setPen(theme().dim);
  if (face.height() > 2 * plain.height() + 4 && face.width() > 90)
    write(line.translated(0, plain.height()), tile.name);
}

void TreemapView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().canvas);
  for (const Tile& tile : tiles_) paint_tile(painter, tile);
  painter.setPen(QPen(theme().text, 2));
  for (const Tile& tile : tiles_) {
    const bool is_marked =
        marked_row_ != kNone ? tile.row == marked_row_
                             : !tile.is_leaf && tile.share != kNone && tile.share == marked_share_;
    if (is_marked) painter.drawRect(tile.rect.adjusted(1, 1, -1, -1));
  }
}

void TreemapView::resizeEvent(QResizeEvent* /*event*/) { arrange(); }

const TreemapView::Tile* TreemapView::tile_at(QPointF position) const {
  const auto found = std::find_if(tiles_.rbegin(), tiles_.rend(),
                                  [&](const Tile& tile) { return tile.rect.contains(position); });
  return found == tiles_.rend() ? nullptr : &*found;
}

QString TreemapView::tooltip_of(const Tile& tile) const {
  QStringList lines{tile.name, to_qt(format_bytes(tile.bytes))};
  if (tile.row != kNone) lines << to_qt(model_.table()->cell(tile.row, TensorColumn::Owner));
  if (tile.share != kNone) lines << "Double-click to see why it is alive.";
  return plain_tooltip(lines.join('\n'));
}

bool TreemapView::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const Tile* tile = tile_at(help->pos());
  QToolTip::showText(help->globalPos(), tile == nullptr ? "" : tooltip_of(*tile), this);
  return true;
}

void TreemapView::mark_row(uint32_t row) {
  marked_row_ = row;
  update();
}

bool TreemapView::ask_why() {
  if (marked_row_ != kNone) {
    model_.ask_why(marked_row_);
  } else if (marked_share_ != kNone) {
    model_.ask_why(model_.selection().shares[marked_share_]);
  }
  return marked_row_ != kNone || marked_share_ != kNone;
}

void TreemapView::mousePressEvent(QMouseEvent* event) {
  const Tile* tile = tile_at(event->position());
  marked_share_ = tile == nullptr ? kNone : tile->share;
  mark_row(tile == nullptr ? kNone : tile->row);
  if (marked_row_ != kNone) Q_EMIT row_chosen(marked_row_);
}

void TreemapView::mouseDoubleClickEvent(QMouseEvent* event) {
  mousePressEvent(event);
  ask_why();
}

void TreemapView::keyPressEvent(QKeyEvent* event) {
  const auto shares = static_cast<uint32_t>(model_.selection().shares.size());
  if (shares == 0) return QWidget::keyPressEvent(event);
  switch (event->key()) {
    case Qt::Key_Right:
    case Qt::Key_Down: marked_share_ = (marked_share_ + 1) % shares; return mark_row(kNone);
    case Qt::Key_Left:
    case Qt::Key_Up:
      marked_share_ = std::min(marked_share_ - 1, shares - 1);
      return mark_row(kNone);
    case Qt::Key_Return:
    case Qt::Key_Enter: ask_why(); return;
    default: QWidget::keyPressEvent(event);
  }
}

}  // namespace unpin::gui
