#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace unpin {

/// Valid UTF-8 that cannot steer a terminal: control characters, invisible characters and invalid
/// bytes become visible escapes. Applying it twice changes nothing more.
std::string printable(std::string_view text);

struct Escape {
  char32_t code_point;
  size_t length;
};
/// The character that `printable` has written as the start of `text`, if it has.
std::optional<Escape> leading_escape(std::string_view text);

/// Only the part of `printable` that is about characters such as U+200B, and its inverse.
std::string escape_invisible(std::string_view text);
std::string unescape_invisible(std::string_view text);

/// In Unicode's form NFKC, in which Python compares names.
std::string normalised(const std::string& utf8);

/// At most `limit` characters of valid UTF-8, with the middle left out.
std::string shorten(std::string_view text, size_t limit);

/// Breaks `text` at spaces into lines of at most `width` characters, where its words allow.
std::vector<std::string> wrap(const std::string& text, size_t width);

inline std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

size_t count_characters(std::string_view utf8);
void append_utf8(std::string& text, char32_t code_point);

std::string format_bytes(uint64_t bytes);
std::string format_count(uint64_t count);
std::string format_address(Address address);

/// "1 buffer", "2,048 buffers".
std::string counted(uint64_t count, std::string_view noun);

/// Reads "4096", "64M", "64MB" or "1.5 GiB". Every unit is a power of 1024.
std::optional<uint64_t> parse_bytes(std::string_view text);

/// Reads a whole decimal or 0x-prefixed number.
std::optional<uint64_t> parse_number(std::string_view text);

/// The system's words for an errno value.
std::string describe_errno(int code);

}  // namespace unpin
