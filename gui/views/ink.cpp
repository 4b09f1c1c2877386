#include "views/ink.h"

#include <QFontInfo>
#include <array>
#include <cmath>
#include <functional>

#include "models/strings.h"
#include "views/widgets.h"

namespace unpin::gui {
namespace {

constexpr qreal kGlyphWidth = 32, kPadding = 12, kStackStep = 4, kDepth = 7, kLabelGap = 9;
const QString kScissors = "✂ ";

struct Style {
  const char* name;
  const char* glyph;
  QColor Theme::* colour;
};

// In the order of Look. Each has an outline and a glyph of its own, as well as a colour.
constexpr auto kStyles = std::to_array<Style>({
    {"tensor", "▦", &Theme::tensor},
    {"function or closure", "λ", &Theme::closure},
    {"graph", "◈", &Theme::graph},
    {"ordered dict", "1,2", &Theme::ordered},
    {"container", "[ ]", &Theme::line},
    {"frame or thread", "≡", &Theme::frame},
    {"module or class", "py", &Theme::line},
    {"C++ object", "C++", &Theme::native},
    {"object", "●", &Theme::line},
    {"not drawn", "…", &Theme::line},
});

QPainterPath polygon(std::initializer_list<QPointF> corners) {
  QPainterPath path;
  path.addPolygon(QPolygonF(corners));
  path.closeSubpath();
  return path;
}

QPainterPath outline(Look look, const QRectF& rect) {
  const qreal left = rect.left(), right = rect.right(), top = rect.top(), bottom = rect.bottom();
  const qreal middle = rect.center().y();
  const qreal nick = std::min(9.0, rect.height() / 3.5);
  QPainterPath path;
  switch (look) {
    case Look::Tensor: {
      const qreal depth = std::min(kDepth, nick);
      return polygon({{left, top + depth},
                      {left + depth, top},
                      {right, top},
                      {right, bottom - depth},
                      {right - depth, bottom},
                      {left, bottom}});
    }
    case Look::Graph:
      return polygon({{left, middle},
                      {left + nick, top},
                      {right - nick, top},
                      {right, middle},
                      {right - nick, bottom},
                      {left + nick, bottom}});
    case Look::OrderedDict:
      return polygon({{left, top},
                      {right - nick, top},
                      {right, middle},
                      {right - nick, bottom},
                      {left, bottom},
                      {left + nick * 0.7, middle}});
    case Look::Frame:
      return polygon({{left + nick, top}, {right, top}, {right - nick, bottom}, {left, bottom}});
    case Look::Module:
      return polygon({{left, top - nick / 2},
                      {left + 3 * nick, top - nick / 2},
                      {left + 3.5 * nick, top},
                      {right, top},
                      {right, bottom},
                      {left, bottom}});
    case Look::Native:
      return polygon({{left + nick, top},
                      {right - nick, top},
                      {right, top + nick},
                      {right, bottom - nick},
                      {right - nick, bottom},
                      {left + nick, bottom},
                      {left, bottom - nick},
                      {left, top + nick}});
    case Look::Container: path.addRect(rect); break;
    case Look::Closure: path.addRoundedRect(rect, rect.height() / 2, rect.height() / 2); break;
    case Look::Object:
    case Look::Omitted: path.addRoundedRect(rect, nick * 0.8, nick * 0.8); break;
  }
  return path;
}

/// Returns the face that takes the text.
QRectF paint_shape(QPainter& painter, Look look, QRectF rect, bool is_stack, bool is_gone) {
  const QColor colour =
      is_gone ? theme().tint(theme().line, 0.6F) : theme().*kStyles[raw(look)].colour;
  const bool is_hollow = is_gone || look == Look::Omitted;
  painter.setPen(QPen(colour, 1.4, is_hollow ? Qt::DashLine : Qt::SolidLine));
  painter.setBrush(theme().tint(colour, is_hollow ? 0 : look == Look::Tensor ? 0.17F : 0.09F));
  if (is_stack) {
    const qreal step = std::min(kStackStep, rect.height() / 7);
    rect.adjust(0, 0, -2 * step, -2 * step);
    for (const qreal shift : {2 * step, step})
      painter.drawPath(outline(look, rect.translated(shift, shift)));
  }
  painter.drawPath(outline(look, rect));
  if (look != Look::Tensor) return rect;
  const qreal depth = std::min(kDepth, rect.height() / 3.5);
  const QRectF face = rect.adjusted(0, depth, -depth, 0);
  for (const QPointF& end : {face.topLeft(), face.bottomRight(), rect.topRight()})
    painter.drawLine(face.topRight(), end);
  return face;
}

QSizeF size_of(const QFont& font, const QString& text) {
  const QFontMetricsF metrics(font);
  return text.isEmpty() ? QSizeF(0, 0) : QSizeF(metrics.horizontalAdvance(text), metrics.height());
}

QString note_of(const Box& box) {
  const char* joint = box.note.empty() || box.role.empty() ? "" : " · ";
  return to_qt(box.note + joint + box.role);
}

const QFont& note_font(const GraphFonts& fonts, const Box& box) {
  return box.look == Look::Tensor ? fonts.label : fonts.note;
}

QSizeF label_size(const GraphFonts& fonts, const Arrow& arrow, bool is_loud) {
  const QSizeF text = size_of(is_loud ? fonts.loud : fonts.label,
                              (arrow.cuts || is_loud ? kScissors : "") + to_qt(arrow.label));
  return text + (is_loud ? QSizeF(20, 12) : QSizeF(10, 4));
}

QColor colour_of(const Arrow& arrow, const ArrowState& state) {
  if (state.is_cut) return theme().good;
  if (state.is_gone) return theme().tint(theme().line, 0.45F);
  if (state.is_advised || (state.is_hovered && arrow.cuts)) return theme().cut;
  return arrow.in_cycle ? theme().cycle : theme().line;
}

Qt::PenStyle dashes_of(const Arrow& arrow) {
  if (arrow.is_inferred) return Qt::DotLine;
  if (arrow.needs_key()) return Qt::DashDotLine;
  return arrow.is_weak() ? Qt::DashLine : Qt::SolidLine;
}

void paint_head(QPainter& painter, const Route& route, const QColor& colour, qreal width,
                bool is_hollow) {
  const QPointF along = route.tip - route.line.currentPosition();
  const qreal length = std::hypot(along.x(), along.y());
  if (length == 0) return;
  const QPointF across = QPointF(-along.y(), along.x()) / length * (3.4 + width * 0.9);
  const QPointF base = route.tip - along;
  painter.setPen(QPen(colour, 1.2));
  painter.setBrush(is_hollow ? theme().canvas : colour);
  painter.drawPath(polygon({route.tip, base + across, base - across}));
}

/// A gap between two slashes, as on a broken axis.
void paint_break(QPainter& painter, const QPainterPath& line, const QColor& colour) {
  painter.save();
  painter.translate(line.pointAtPercent(0.5));
  painter.rotate(-line.angleAtPercent(0.5));
  painter.fillPath(polygon({{-7, 8}, {-1, -8}, {7, -8}, {1, 8}}), theme().canvas);
  painter.setPen(QPen(colour, 2, Qt::SolidLine, Qt::RoundCap));
  painter.drawLine(QLineF(-7, 8, -1, -8));
  painter.drawLine(QLineF(1, 8, 7, -8));
  painter.restore();
}

struct LegendEntry {
  QString name;
  std::function<void(QPainter&, const QRectF&)> paint;
};

std::vector<LegendEntry> legend_of(const Diagram& diagram) {
  std::vector<LegendEntry> entries;
  const auto line = [&](const QString& name, auto occurs, const Arrow& arrow, ArrowState state) {
    if (std::ranges::none_of(diagram.arrows, occurs)) return;
    entries.push_back({name, [=](QPainter& painter, const QRectF& rect) {
                         Route route{.tip = {rect.right(), rect.center().y()}};
                         route.line.moveTo(rect.left(), rect.center().y());
                         route.line.lineTo(route.tip - QPointF(8, 0));
                         paint_line(painter, arrow, route, state);
                       }});
  };
  line(kScissors + "reference to remove", &Arrow::fixes, {}, {.is_advised = true});
  line("cycle", &Arrow::in_cycle, {.in_cycle = true}, {});
  line("holds", [](const Arrow&) { return true; }, {}, {});
  line("weak", &Arrow::is_weak, {.strength = Strength::Weak}, {});
  line("holds while its key lives", &Arrow::needs_key, {.strength = Strength::WhileKeyLives}, {});
  line("inferred", &Arrow::is_inferred, {.is_inferred = true}, {});
  const auto shape = [&](const QString& name, auto occurs, Look look, bool is_stack) {
    if (std::ranges::none_of(diagram.boxes, occurs)) return;
    entries.push_back({name, [=](QPainter& painter, const QRectF& rect) {
                         paint_shape(painter, look, rect, is_stack, false);
                       }});
  };
  for (size_t index = 0; index < kStyles.size(); ++index) {
    const auto look = static_cast<Look>(index);
    shape(kStyles[index].name, [&](const Box& box) { return box.look == look; }, look, false);
  }
  shape("several, folded", [](const Box& box) { return box.count > 1; }, Look::Object, true);
  return entries;
}

}  // namespace

GraphFonts::GraphFonts() {
  const auto make = [](double scale, bool bold) {
    QFont font = ui_font(1, bold);
    font.setPixelSize(static_cast<int>(std::lround(QFontInfo(font).pixelSize() * scale)));
    font.setHintingPreference(QFont::PreferNoHinting);
    return font;
  };
  title = make(1, true);
  note = make(0.92, false);
  tag = make(0.85, true);
  label = make(1, false);
  loud = make(1.22, true);
  glyph = make(1.3, true);
}

Sizes measure_diagram(const Diagram& diagram, const GraphFonts& fonts) {
  Sizes sizes;
  for (const Box& box : diagram.boxes) {
    const QSizeF title = size_of(fonts.title, to_qt(box.title));
    const QSizeF note = size_of(note_font(fonts, box), note_of(box));
    const qreal extra =
        (box.count > 1 ? 2 * kStackStep : 0) + (box.look == Look::Tensor ? kDepth : 0);
    sizes.boxes.emplace_back(
        std::max({title.width(), note.width(), 56.0}) + kGlyphWidth + 2 * kPadding + extra,
        title.height() + note.height() + 18 + extra);
  }
  for (const Arrow& arrow : diagram.arrows) {
    sizes.labels.push_back(arrow.label.empty()
                               ? QSizeF()
                               : label_size(fonts, arrow, arrow.fixes != 0) + QSizeF(kLabelGap, 0));
  }
  for (const std::string& caption : diagram.cycles)
    sizes.captions.push_back(size_of(fonts.title, "↻ " + to_qt(caption)));
  return sizes;
}

void paint_box(QPainter& painter, const GraphFonts& fonts, const Box& box, const QRectF& rect,
               const BoxState& state) {
  if (state.is_selected) {
    painter.setPen(QPen(theme().accent, 2.5));
    painter.setBrush(Qt::NoBrush);
    painter.drawRoundedRect(rect.adjusted(-5, -6, 5, 5), 8, 8);
  }
  const QRectF face = paint_shape(painter, box.look, rect, box.count > 1, state.is_gone);
  const Style& style = kStyles[raw(box.look)];
  const QString glyph(style.glyph);
  painter.setPen(state.is_gone ? theme().dim : theme().*style.colour);
  painter.setFont(glyph.size() == 1 ? fonts.glyph : fonts.tag);
  painter.drawText(QRectF(face.left() + 7, face.top(), kGlyphWidth, face.height()), Qt::AlignCenter,
                   glyph);

  const QRectF text = face.adjusted(kGlyphWidth + kPadding, 8.5, 0, -8.5);
  painter.setPen(state.is_gone ? theme().dim : theme().text);
  painter.setFont(fonts.title);
  painter.drawText(text, Qt::AlignTop | Qt::TextDontClip, to_qt(box.title));
  if (box.look != Look::Tensor) painter.setPen(theme().dim);
  painter.setFont(note_font(fonts, box));
  painter.drawText(text, Qt::AlignBottom | Qt::TextDontClip, note_of(box));

  if (state.liveness.isEmpty()) return;
  const qreal width = size_of(fonts.tag, state.liveness).width();
  paint_badge(painter, {rect.right() - width - 4, rect.top() - 1}, state.liveness,
              state.is_gone ? theme().good : theme().caution, fonts.tag);
}

void paint_line(QPainter& painter, const Arrow& arrow, const Route& route,
                const ArrowState& state) {
  const QColor colour = colour_of(arrow, state);
  qreal width = arrow.in_cycle || state.is_hovered || state.is_cut ? 2.4 : 1.4;
  if (state.is_advised && !state.is_cut && !state.is_gone) width = 4.5;
  if (state.is_selected)
    painter.strokePath(route.line, QPen(theme().tint(theme().accent, 0.4F), width + 8));

  painter.strokePath(route.line, QPen(colour, width, dashes_of(arrow), Qt::FlatCap));
  paint_head(painter, route, colour, width, arrow.is_weak() || state.is_cut);
  if (state.is_cut) paint_break(painter, route.line, colour);
}

void paint_label(QPainter& painter, const GraphFonts& fonts, const Arrow& arrow, const Route& route,
                 const ArrowState& state) {
  if (route.label.isEmpty()) return;
  const QColor colour = colour_of(arrow, state);
  const bool is_loud = state.is_advised && !state.is_cut && !state.is_gone;
  const bool is_boxed = is_loud || state.is_cut || (state.is_hovered && arrow.cuts);
  QRectF rect({}, label_size(fonts, arrow, is_loud));
  rect.moveCenter(route.label.center());
  rect.moveLeft(route.label.left() + kLabelGap);
  QFont font = is_loud ? fonts.loud : fonts.label;
  font.setStrikeOut(state.is_cut);
  painter.setFont(font);
  if (!is_boxed) {
    painter.setPen(state.is_gone ? theme().dim : arrow.in_cycle ? colour : theme().text);
    painter.drawText(rect, Qt::AlignVCenter | Qt::TextDontClip, to_qt(arrow.label));
    return;
  }

  painter.setPen(QPen(colour, 1.4));
  painter.setBrush(is_loud ? colour : theme().tint(colour, 0.12F));
  painter.drawRoundedRect(rect, 6, 6);
  painter.setPen(is_loud ? theme().on_colour : colour);
  painter.drawText(rect, Qt::AlignCenter | Qt::TextDontClip, kScissors + to_qt(arrow.label));
}

void paint_cycle(QPainter& painter, const GraphFonts& fonts, const QString& caption,
                 const QRectF& rect) {
  painter.setPen(QPen(theme().tint(theme().cycle, 0.6F), 1.4));
  painter.setBrush(theme().tint(theme().cycle, 0.09F));
  painter.drawRoundedRect(rect, 14, 14);
  painter.setPen(theme().cycle);
  painter.setFont(fonts.title);
  painter.drawText(rect.adjusted(12, 8, 0, 0), Qt::AlignTop, "↻ " + caption);
}

qreal paint_legend(QPainter* painter, const GraphFonts& fonts, const Diagram& diagram,
                   qreal width) {
  constexpr QSizeF kSwatch(28, 14);
  const qreal row = QFontMetricsF(fonts.note).height() + 9;
  QPointF at;
  for (const LegendEntry& entry : legend_of(diagram)) {
    const qreal own = kSwatch.width() + 6 + size_of(fonts.note, entry.name).width();
    if (at.x() > 0 && at.x() + own > width) at = {0, at.y() + row};
    if (painter != nullptr) {
      entry.paint(*painter, {at + QPointF(0, (row - kSwatch.height()) / 2), kSwatch});
      painter->setPen(theme().dim);
      painter->setFont(fonts.note);
      painter->drawText(QRectF(at, QSizeF(own, row)), Qt::AlignVCenter | Qt::AlignRight,
                        entry.name);
    }
    at.rx() += own + 16;
  }
  return at.y() + row;
}

}  // namespace unpin::gui
