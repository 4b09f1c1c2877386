#pragma once

#include <QFont>
#include <QPainter>

#include "layout/placement.h"

// How the parts of a diagram look: on the screen, in the legend and in an export.
namespace unpin::gui {

/// Sized in pixels and unhinted, so that text scales with its box.
struct GraphFonts {
  GraphFonts();

  QFont title, note, tag, label, loud, glyph;
};

Sizes measure_diagram(const Diagram& diagram, const GraphFonts& fonts);

struct BoxState {
  bool is_selected = false;
  bool is_gone = false;
  QString liveness;  // what the cuts would do to it
};

struct ArrowState {
  bool is_selected = false;
  bool is_hovered = false;
  bool is_advised = false;  // in the chosen fix
  bool is_cut = false;
  bool is_gone = false;  // with its holder
};

/// How far a box or an arrow may paint outside its own geometry.
inline constexpr qreal kInkMargin = 16;

void paint_box(QPainter& painter, const GraphFonts& fonts, const Box& box, const QRectF& rect,
               const BoxState& state);
void paint_line(QPainter& painter, const Arrow& arrow, const Route& route, const ArrowState& state);
void paint_label(QPainter& painter, const GraphFonts& fonts, const Arrow& arrow, const Route& route,
                 const ArrowState& state);
void paint_cycle(QPainter& painter, const GraphFonts& fonts, const QString& caption,
                 const QRectF& rect);

/// Explains what occurs in `diagram`, in rows of at most `width`. Returns its height; with no
/// painter, that is all it does.
qreal paint_legend(QPainter* painter, const GraphFonts& fonts, const Diagram& diagram, qreal width);

}  // namespace unpin::gui
