#include "report/text/markdown_text.h"

#include <fmt/format.h>

namespace unpin::markdown {
namespace {

/// A run of backticks that `text` does not have.
std::string fence_for(std::string_view text, size_t shortest) {
  std::string fence(shortest, '`');
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

/// Whether the letter would make a list of its line, or a link of its word.
bool completes_markup(std::string_view text, size_t at) {
  const std::string_view before = text.substr(0, at);
  const bool follows_number =
      at != 0 && before.find_first_not_of("0123456789") == std::string_view::npos;
  switch (text[at]) {
    case '-':
    case '+': return at == 0;
    case ':': return text.substr(at).starts_with("://");
    case '.': return before.ends_with("www") || (follows_number && text.substr(at + 1, 1) == " ");
    case ')': return follows_number;
    default: return false;
  }
}

}  // namespace

std::string escaped(std::string_view text) {
  constexpr std::string_view kMarkup = "\\`*_[]<>&~|#$@!";
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (kMarkup.find(text[at]) != std::string_view::npos || completes_markup(text, at))
      result += '\\';
    result += text[at];
  }
  return result;
}

std::string code(std::string_view text) {
  const std::string fence = fence_for(text, 1);
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", text);
}

std::string code_block(std::string_view language, std::string_view lines) {
  return fmt::format("{0}{1}\n{2}{0}\n", fence_for(lines, 3), language, lines);
}

}  // namespace unpin::markdown
