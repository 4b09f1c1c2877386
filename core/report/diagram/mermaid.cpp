#include "report/diagram/mermaid.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace unpin {
namespace {

constexpr size_t kLongestMermaidLine = 110;

/// Even in quotes, a label is searched for keywords and then read as Markdown and as HTML. So only
/// what is known to mean nothing at its place is written as it is.
bool is_inert(std::string_view text, size_t at) {
  const char letter = text[at];
  const std::string_view before = text.substr(0, at);
  const auto is_word = [&](size_t index) {
    return index < text.size() && absl::ascii_isalnum(text[index]);
  };
  switch (letter) {
    case ' ': return !(before.empty() || before.ends_with(' ') || before.ends_with("direction"));
    case '.': return !before.ends_with("www") && at + 1 < text.size() && text[at + 1] != ' ';
    case '_':
    case '-': return is_word(at - 1) && is_word(at + 1);
    case '(': return !before.ends_with(']');
    case ')': return before.find('(') != std::string_view::npos;
    default:
      return is_word(at) || !absl::ascii_isascii(letter) ||
             std::string_view(",'/[]").find(letter) != std::string_view::npos;
  }
}

std::string mermaid_label(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& whole : lines) {
    if (!text.empty()) text += "<br>";
    const std::string line = shorten(whole, kLongestMermaidLine);
    for (size_t at = 0; at < line.size(); ++at)
      text += is_inert(line, at) ? std::string(1, line[at]) : fmt::format("#{:d};", line[at]);
  }
  return fmt::format("\"{}\"", text.empty() ? " " : text);
}

std::string node_statement(size_t index, const Picture::Node& node) {
  using enum Picture::Node::Look;
  const std::string text = mermaid_label(node.lines());
  switch (node.look) {
    case Buffer: return fmt::format("  n{}[({})]:::buffer\n", index, text);
    case InCycle: return fmt::format("  n{}({}):::cycle\n", index, text);
    case Start: return fmt::format("  n{}[[{}]]:::start\n", index, text);
    case Plain: break;
  }
  return fmt::format("  n{}({}):::plain\n", index, text);
}

}  // namespace

std::string to_mermaid(const Picture& picture) {
  using enum Picture::Edge::Look;
  std::string text = "flowchart TD\n";
  for (size_t index = 0; index < picture.nodes.size(); ++index)
    text += node_statement(index, picture.nodes[index]);
  std::string styles;
  for (size_t index = 0; index < picture.edges.size(); ++index) {
    const Picture::Edge& edge = picture.edges[index];
    text += fmt::format("  n{} {}|{}| n{}\n", edge.from, edge.look == Uncertain ? "-.->" : "-->",
                        mermaid_label({edge.name}), edge.to);
    if (edge.look == Cut) {
      styles += fmt::format("  linkStyle {0} stroke:{1},color:{1},stroke-width:3px,{2}\n", index,
                            Picture::kCutColour, "stroke-dasharray:6 4");
    } else if (edge.look == InCycle) {
      styles +=
          fmt::format("  linkStyle {} stroke:{},stroke-width:2px\n", index, Picture::kCycleColour);
    }
  }
  // The text's colour is given too, or a dark theme would write white on these.
  return fmt::format(R"({}{}  classDef plain fill:#ffffff,stroke:#4b5563,color:#111827
  classDef start fill:#e5e7eb,stroke:#4b5563,color:#111827
  classDef cycle fill:#ffedd5,stroke:{},color:#111827
  classDef buffer fill:#dbeafe,stroke:#1d4ed8,color:#111827
)",
                     text, styles, Picture::kCycleColour);
}

}  // namespace unpin
