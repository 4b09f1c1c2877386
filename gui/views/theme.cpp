#include "views/theme.h"

#include <QApplication>
#include <QFontInfo>
#include <QPainter>
#include <QProxyStyle>
#include <QStyleOption>
#include <QToolTip>

namespace unpin::gui {
namespace {

const Theme kLight{.window = 0xf3f4f6,
                   .canvas = 0xffffff,
                   .text = 0x1a202c,
                   .dim = 0x5b6472,
                   .rule = 0xd5d9e0,
                   .line = 0x6b7280,
                   .accent = 0x2563eb,
                   .cut = 0xcf1537,
                   .cycle = 0xb45309,
                   .good = 0x137a3d,
                   .caution = 0x946200,
                   .on_colour = 0xffffff,
                   .tensor = 0x1d5fd8,
                   .closure = 0x7c3aed,
                   .graph = 0x0e7f86,
                   .ordered = 0xa3299b,
                   .frame = 0x5c7a0e,
                   .native = 0x7a5230};

const Theme kDark{.window = 0x23272f,
                  .canvas = 0x181b21,
                  .text = 0xe6e9ef,
                  .dim = 0xa0a8b6,
                  .rule = 0x3a404c,
                  .line = 0x949dad,
                  .accent = 0x6ea8fe,
                  .cut = 0xff5f78,
                  .cycle = 0xf5a14b,
                  .good = 0x55d187,
                  .caution = 0xe9c04c,
                  .on_colour = 0x14161b,
                  .tensor = 0x6ea8fe,
                  .closure = 0xb69bfb,
                  .graph = 0x45cdd3,
                  .ordered = 0xe98ae2,
                  .frame = 0xafd35a,
                  .native = 0xd2ab86};

const Theme* current = &kLight;

/// Fusion, which follows a palette. Its own radio buttons vanish on a dark one.
class FusionStyle final : public QProxyStyle {
 public:
  FusionStyle() : QProxyStyle("Fusion") {}

  int pixelMetric(PixelMetric metric, const QStyleOption* option,
                  const QWidget* widget) const override {
    // The padding of a table's cells, so that a number does not touch the text beside it.
    const bool pads_cells =
        metric == PM_FocusFrameHMargin && widget != nullptr && widget->inherits("QTableView");
    return pads_cells ? 6 : QProxyStyle::pixelMetric(metric, option, widget);
  }

  QRect subElementRect(SubElement element, const QStyleOption* option,
                       const QWidget* widget) const override {
    const int inset = element == SE_HeaderLabel ? 4 : 0;
    return QProxyStyle::subElementRect(element, option, widget).adjusted(inset, 0, -inset, 0);
  }

  void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                     const QWidget* widget) const override {
    if (element != PE_IndicatorRadioButton)
      return QProxyStyle::drawPrimitive(element, option, painter, widget);
    const bool is_on = option->state.testFlag(State_On);
    const QPointF centre = QRectF(option->rect).center();
    const qreal radius = option->rect.height() / 2.0 - 1;
    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(QPen(is_on ? current->accent : current->line, 1.3));
    painter->setBrush(current->canvas);
    painter->drawEllipse(centre, radius, radius);
    painter->setBrush(current->accent);
    if (is_on) painter->drawEllipse(centre, radius / 2.4, radius / 2.4);
    painter->restore();
  }
};

QPalette palette_of(const Theme& theme) {
  const bool is_dark = &theme == &kDark;
  QPalette palette(is_dark ? theme.window.lighter(135) : theme.window, theme.window);
  for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText,
                          QPalette::ToolTipText, QPalette::HighlightedText}) {
    palette.setColor(role, theme.text);
    palette.setColor(QPalette::Disabled, role, theme.tint(theme.text, 0.42F));
  }
  palette.setColor(QPalette::Base, theme.canvas);
  palette.setColor(QPalette::ToolTipBase, theme.canvas);
  palette.setColor(QPalette::AlternateBase, theme.tint(theme.text, 0.035F));
  palette.setColor(QPalette::Highlight, theme.tint(theme.accent, 0.32F));
  palette.setColor(QPalette::Link, theme.accent);
  palette.setColor(QPalette::Mid, theme.rule);
  palette.setColor(kDimRole, theme.dim);
  palette.setColor(kAlarmRole, theme.cut);
  palette.setColor(kGoodRole, theme.good);
  return palette;
}

}  // namespace

QColor Theme::tint(const QColor& colour, float share) const {
  const auto mix = [&](float base, float added) { return base + share * (added - base); };
  return QColor::fromRgbF(mix(canvas.redF(), colour.redF()), mix(canvas.greenF(), colour.greenF()),
                          mix(canvas.blueF(), colour.blueF()));
}

QColor Theme::of(Verdict verdict) const {
  if (verdict == Verdict::Leak) return cut;
  return verdict == Verdict::Suspect ? caution : line;
}

const Theme& theme() { return *current; }

void apply_theme(ThemeChoice choice) {
  // The desktop's palette is there to be read only before it is first replaced.
  static const bool system_is_dark = [] {
    const QPalette system = QApplication::palette();
    QApplication::setStyle(new FusionStyle);
    return system.window().color().lightness() < system.windowText().color().lightness();
  }();
  const bool is_dark = choice == ThemeChoice::System ? system_is_dark : choice == ThemeChoice::Dark;
  current = is_dark ? &kDark : &kLight;
  QApplication::setPalette(palette_of(*current));
  QToolTip::setPalette(palette_of(*current));
}

QFont ui_font(double scale, bool bold) {
  QFont font = QApplication::font();
  font.setPointSizeF(QFontInfo(font).pointSizeF() * scale);
  font.setBold(bold);
  return font;
}

QFont code_font(double scale, bool bold) {
  QFont font = ui_font(scale, bold);
  font.setFamilies({"monospace"});
  font.setStyleHint(QFont::Monospace);
  return font;
}

}  // namespace unpin::gui
