#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <utf8proc.h>
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace unpin {
namespace {

bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) == 0x80; }

struct Decoded {
  char32_t code_point = 0;
  size_t length = 0;  // 0 when the bytes are not UTF-8
};

Decoded decode_first(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const size_t length = 2 + size_t{lead >= 0xE0} + size_t{lead >= 0xF0};
  if (text.size() < length) return {};
  char32_t code_point = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return {};
    code_point = code_point << 6U | (static_cast<uint8_t>(byte) & 0x3FU);
  }
  constexpr std::array<char32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  if (code_point < kSmallest[length] || code_point > 0x10FFFF) return {};
  return {code_point, length};
}

// Controls, line and direction marks, and the code points that XML or UTF-8 forbid.
bool needs_escape(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069) || (c >= 0xD800 && c <= 0xDFFF) || c == 0xFFFE || c == 0xFFFF;
}

// Format characters, such as U+200F, and the others that Unicode lets a font draw as nothing.
bool is_invisible(char32_t c) {
  const utf8proc_property_t* property = utf8proc_get_property(static_cast<utf8proc_int32_t>(c));
  return !needs_escape(c) &&
         (property->category == UTF8PROC_CATEGORY_CF || property->ignorable != 0);
}

std::string escape_of(char32_t c) {
  if (c < 0x100) return fmt::format("\\x{:02x}", uint32_t{c});
  return c < 0x10000 ? fmt::format("\\u{:04x}", uint32_t{c})
                     : fmt::format("\\U{:08x}", uint32_t{c});
}

size_t offset_of_character(std::string_view text, size_t index) {
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (!is_continuation(text[offset]) && index-- == 0) return offset;
  }
  return text.size();
}

}  // namespace

std::string printable(std::string_view text) {
  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~'; };
  std::string result(text.begin(), std::ranges::find_if_not(text, is_plain));
  for (text.remove_prefix(result.size()); !text.empty();) {
    const auto [code_point, length] = decode_first(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    } else if (needs_escape(code_point) || is_invisible(code_point)) {
      result += escape_of(code_point);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::optional<Escape> leading_escape(std::string_view text) {
  const size_t kind = text.size() > 1 && text[0] == '\\' ? std::string_view("xuU").find(text[1])
                                                         : std::string_view::npos;
  if (kind == std::string_view::npos) return std::nullopt;
  const size_t digits = size_t{2} << kind;
  const std::optional<uint64_t> code = parse_number(fmt::format("0x{}", text.substr(2, digits)));
  if (!code || *code > 0x10FFFF) return std::nullopt;
  const auto c = static_cast<char32_t>(*code);
  if (!(needs_escape(c) || is_invisible(c)) || !text.starts_with(escape_of(c))) return std::nullopt;
  return Escape{c, digits + 2};
}

std::string escape_invisible(std::string_view text) {
  std::string result(text.begin(), std::ranges::find_if_not(text, absl::ascii_isascii));
  for (text.remove_prefix(result.size()); !text.empty();) {
    const auto [code_point, length] = decode_first(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    result +=
        length > 1 && is_invisible(code_point) ? escape_of(code_point) : std::string(character);
    text.remove_prefix(character.size());
  }
  return result;
}

std::string unescape_invisible(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::optional<Escape> escape = leading_escape(text);
    if (escape && is_invisible(escape->code_point)) {
      append_utf8(result, escape->code_point);
      text.remove_prefix(escape->length);
    } else {
      result += text.front();
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string normalised(const std::string& utf8) {
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> result(
      utf8proc_NFKC(reinterpret_cast<const utf8proc_uint8_t*>(utf8.c_str())), &std::free);
  return result == nullptr ? utf8 : reinterpret_cast<const char*>(result.get());
}

size_t count_characters(std::string_view utf8) {
  return utf8.size() - std::ranges::count_if(utf8, is_continuation);
}

std::string shorten(std::string_view text, size_t limit) {
  const size_t length = count_characters(text);
  if (length <= limit) return std::string(text);
  const size_t head = (limit - 1) / 2;
  const size_t tail = limit - 1 - head;
  return fmt::format("{}…{}", text.substr(0, offset_of_character(text, head)),
                     text.substr(offset_of_character(text, length - tail)));
}

std::vector<std::string> wrap(const std::string& text, size_t width) {
  std::vector<std::string> lines;
  const std::vector<std::string> words = absl::StrSplit(text, ' ');
  for (const std::string& word : words) {
    if (lines.empty() || count_characters(lines.back()) + 1 + count_characters(word) > width) {
      lines.push_back(word);
    } else {
      lines.back().append(" ").append(word);
    }
  }
  return lines;
}

void append_utf8(std::string& text, char32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  unsigned trailing = 1 + unsigned{code_point >= 0x800} + unsigned{code_point >= 0x10000};
  text += static_cast<char>((0xFF80U >> trailing) | (code_point >> (6 * trailing)));
  while (trailing-- > 0)
    text += static_cast<char>(0x80U | ((code_point >> (6 * trailing)) & 0x3FU));
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1023.95; ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string format_count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string format_address(Address address) { return fmt::format("{:#x}", raw(address)); }

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::optional<uint64_t> parse_bytes(std::string_view text) {
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(std::to_address(text.begin()), end, value);
  if (error != std::errc() || !(value >= 0)) return std::nullopt;
  std::string unit(rest, end);
  absl::StripAsciiWhitespace(&unit);
  absl::AsciiStrToLower(&unit);
  if (!unit.empty() && unit != "b") {
    const size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string suffix = unit.substr(1);
    if (power == std::string_view::npos || !(suffix.empty() || suffix == "b" || suffix == "ib")) {
      return std::nullopt;
    }
    value = std::ldexp(value, 10 * static_cast<int>(power + 1));
  }
  if (value >= 0x1p63) return std::nullopt;
  return static_cast<uint64_t>(value);
}

std::optional<uint64_t> parse_number(std::string_view text) {
  // What is pasted often brings a space with it, and Python can print 1_000_000.
  std::string digits(text);
  absl::StripAsciiWhitespace(&digits);
  if (!digits.starts_with('_') && !digits.ends_with('_')) std::erase(digits, '_');
  text = digits;
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  if (hex) text.remove_prefix(2);
  uint64_t value = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] =
      std::from_chars(std::to_address(text.begin()), end, value, hex ? 16 : 10);
  if (error != std::errc() || rest != end) return std::nullopt;
  return value;
}

std::string describe_errno(int code) { return std::generic_category().message(code); }

}  // namespace unpin
