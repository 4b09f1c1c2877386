#pragma once

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <string>
#include <string_view>

namespace unpin {

/// Markup. Text gets into it only through `html`, which escapes it.
struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

inline const std::string& as_markup(const Html& part) { return part.markup; }
inline std::string as_markup(size_t number) { return std::to_string(number); }
inline std::string as_markup(std::string_view text) {
  return absl::StrReplaceAll(
      {text.data(), text.size()},
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

/// Fills each {} of a literal pattern. Every part that is not Html already is escaped.
template <typename... Parts>
Html html(fmt::format_string<decltype(as_markup(std::declval<const Parts&>()))...> pattern,
          const Parts&... parts) {
  return {fmt::format(pattern, as_markup(parts)...)};
}

}  // namespace unpin
