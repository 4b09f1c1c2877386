#include "report/site_path.h"

#include <fmt/format.h>

#include "base/text.h"

namespace unpin {
namespace {

/// The character that `printable` writes as the start of `text`, and that escape's length.
std::optional<std::pair<char32_t, size_t>> leading_escape(std::string_view text) {
  const size_t digits = text.starts_with("\\x") ? 2 : 4 * size_t{text.starts_with("\\u")};
  if (digits == 0) return std::nullopt;
  const std::optional<uint64_t> code = parse_number(fmt::format("0x{}", text.substr(2, digits)));
  if (!code) return std::nullopt;
  std::string character;
  append_utf8(character, static_cast<char32_t>(*code));
  if (printable(character) != text.substr(0, digits + 2)) return std::nullopt;
  return std::pair(static_cast<char32_t>(*code), digits + 2);
}

}  // namespace

std::string path_of(const Location& site) {
  // Python keeps a byte that it could not decode as one of these surrogates.
  constexpr char32_t kFirstByte = 0xDC80, kLastByte = 0xDCFF;
  std::string path;
  for (std::string_view rest = site.file; !rest.empty();) {
    const auto escape = leading_escape(rest);
    if (!escape || escape->first == 0) {
      path += rest.front();
      rest.remove_prefix(1);
      continue;
    }
    const auto [code, length] = *escape;
    if (code >= kFirstByte && code <= kLastByte) {
      path += static_cast<char>(code & 0xFFU);
    } else {
      append_utf8(path, code);
    }
    rest.remove_prefix(length);
  }
  return path;
}

}  // namespace unpin
