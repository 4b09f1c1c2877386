#include "base/source_text.h"

#include <absl/strings/str_replace.h>
#include <iconv.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace unpin {
namespace {

/// From a comment such as `# -*- coding: latin-1 -*-` on one of the first two lines (PEP 263).
std::string declared_encoding(std::string_view source) {
  for (int number = 0; number < 2 && !source.empty(); ++number) {
    std::string_view line = source.substr(0, source.find('\n'));
    source.remove_prefix(std::min(line.size() + 1, source.size()));
    const size_t first = line.find_first_not_of(" \t\f");
    if (first != line.npos && line[first] != '#') break;
    const size_t mark = std::min(line.find("coding:"), line.find("coding="));
    if (mark == line.npos) continue;
    line.remove_prefix(mark + std::string_view("coding:").size());
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    return std::string(line.substr(0, line.find_first_of(" \t;:")));
  }
  return {};
}

std::optional<std::string> to_utf8(std::string& bytes, const std::string& encoding) {
  iconv_t converter = ::iconv_open("UTF-8", encoding.c_str());
  if (std::bit_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text(4 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  ::iconv(converter, &from, &left, &to, &room);
  ::iconv_close(converter);
  text.resize(text.size() - room);
  return left == 0 ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace

std::string decode_python_source(std::string bytes) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &bytes);
  const std::string encoding = declared_encoding(bytes);
  if (encoding.empty()) return bytes;
  // Python takes latin-1, latin_1 and latin1 alike, and iconv one spelling of each name.
  for (const char* separator : {"-", "", "_"}) {
    const std::string name = absl::StrReplaceAll(encoding, {{"-", separator}, {"_", separator}});
    if (std::optional<std::string> text = to_utf8(bytes, name)) return std::move(*text);
  }
  return bytes;
}

}  // namespace unpin
