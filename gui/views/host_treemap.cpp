#include "views/host_treemap.h"

#include <QHelpEvent>
#include <QPainter>
#include <QToolTip>

#include "base/text.h"
#include "layout/treemap.h"
#include "models/strings.h"
#include "report/gpu_wording.h"
#include "report/host_wording.h"
#include "views/theme.h"

namespace unpin::gui {

HostTreemap::HostTreemap(const HostModel& model) : model_(model) {
  setObjectName("host treemap");
  setAccessibleName("Treemap of resident memory");
  setMinimumHeight(80);
  connect(&model, &HostModel::modelReset, this, &HostTreemap::arrange);
}

void HostTreemap::arrange() {
  tiles_.clear();
  if (model_.report() != nullptr)
    add_parts(model_.report()->lines.data(), QRectF(rect()).adjusted(6, 2, -6, -6));
  const int title = fontMetrics().height() + 5;
  // NOLINTNEXTLINE(modernize-loop-convert): the parts of each tile are appended meanwhile.
  for (size_t index = 0; index < tiles_.size(); ++index) {
    const QRectF inside = tiles_[index].rect.adjusted(4, title, -4, -4);
    if (inside.height() > title && inside.width() > 2 * title)
      add_parts(tiles_[index].line, inside);
  }
  update();
}

void HostTreemap::add_parts(const BreakdownLine* whole, const QRectF& rect) {
  const std::vector<BreakdownLine>& lines = model_.report()->lines;
  std::vector<const BreakdownLine*> parts;
  for (const BreakdownLine* line = whole + 1; line <= &lines.back() && line->depth > whole->depth;
       ++line) {
    if (line->depth == whole->depth + 1 && line->bytes.value_or(0) != 0) parts.push_back(line);
  }
  std::ranges::stable_sort(parts, std::greater(), &BreakdownLine::bytes);
  std::vector<uint64_t> weights(parts.size());
  std::ranges::transform(parts, weights.begin(),
                         [](const BreakdownLine* line) { return line->bytes.value_or(0); });
  const std::vector<QRectF> rects = squarify(weights, rect);
  for (size_t index = 0; index < parts.size(); ++index)
    tiles_.push_back({rects[index], parts[index]});
}

void HostTreemap::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().canvas);
  for (const auto& [whole, line] : tiles_) {
    const QRectF face = whole.adjusted(1, 1, -1, -1);
    if (face.isEmpty()) continue;
    const QColor colour =
        is_under_a_cause(*model_.report(), line->id) ? theme().cut : theme().tensor;
    painter.fillRect(face, theme().tint(colour, line->depth % 2 == 1 ? 0.36F : 0.14F));
    painter.setPen(QPen(theme().text, 2));
    if (line->id == marked_) painter.drawRect(face);
    if (face.height() < fontMetrics().height() + 2 || face.width() < 44) continue;
    painter.setFont(ui_font(1, line->depth == 1));
    const QRectF title(face.left() + 5, face.top() + 1, face.width() - 9, fontMetrics().height());
    const QString both = to_qt(line->label + " · " + amount_of(*line));
    const QFontMetrics metrics = painter.fontMetrics();
    painter.drawText(
        title, Qt::AlignVCenter,
        metrics.horizontalAdvance(both) <= title.width()
            ? both
            : metrics.elidedText(to_qt(line->label), Qt::ElideRight, qRound(title.width())));
  }
}

void HostTreemap::resizeEvent(QResizeEvent* /*event*/) { arrange(); }

const HostTreemap::Tile* HostTreemap::tile_at(QPointF position) const {
  const Tile* innermost = nullptr;
  for (const Tile& tile : tiles_) {
    if (tile.rect.contains(position)) innermost = &tile;
  }
  return innermost;
}

bool HostTreemap::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const Tile* tile = tile_at(help->pos());
  const std::string text = tile == nullptr ? ""
                                           : path_of(model_.report()->lines, *tile->line) + "\n" +
                                                 amount_of(*tile->line);
  QToolTip::showText(help->globalPos(), text.empty() ? "" : plain_tooltip(to_qt(text)), this);
  return true;
}

void HostTreemap::mark(std::string line) {
  marked_ = std::move(line);
  update();
}

void HostTreemap::mousePressEvent(QMouseEvent* event) {
  if (const Tile* tile = tile_at(event->position())) Q_EMIT chosen(to_qt(tile->line->id));
}

}  // namespace unpin::gui
