#pragma once

#include <QColor>
#include <QFont>
#include <QPalette>

#include "analysis/diagnosis/finding.h"

namespace unpin::gui {

enum class ThemeChoice : uint8_t { System, Light, Dark };

/// Labels take their colour from the palette, so that they follow a change of theme.
inline constexpr QPalette::ColorRole kDimRole = QPalette::PlaceholderText;
inline constexpr QPalette::ColorRole kAlarmRole = QPalette::BrightText;
inline constexpr QPalette::ColorRole kGoodRole = QPalette::LinkVisited;

struct Theme {
  QColor window, canvas, text, dim, rule, line, accent;
  QColor cut, cycle, good, caution;
  QColor on_colour;  // text on a solid patch of any of those
  QColor tensor, closure, graph, ordered, frame, native;

  /// The canvas with some of `colour` in it.
  QColor tint(const QColor& colour, float share) const;
  QColor of(Verdict verdict) const;
};

const Theme& theme();
void apply_theme(ThemeChoice choice);

/// The application's font, larger or smaller by a factor.
QFont ui_font(double scale = 1, bool bold = false);
QFont code_font(double scale = 0.95, bool bold = false);

}  // namespace unpin::gui
