#pragma once

#include <QString>
#include <string_view>

namespace unpin::gui {

inline QString to_qt(std::string_view text) {
  return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

/// A tooltip that shows `text` as it is. Qt would take a name such as `<b>` for markup.
inline QString plain_tooltip(const QString& text) {
  if (text.isEmpty()) return {};
  const bool is_long = text.size() > 90 * (text.count('\n') + 1);
  return QString("<p style='white-space:%1'>%2</p>")
      .arg(is_long ? "pre-wrap" : "pre", text.toHtmlEscaped());
}

/// For a menu or a button, where `&` would mark a shortcut.
inline QString plain_caption(QString text) { return text.replace('&', "&&"); }

}  // namespace unpin::gui
