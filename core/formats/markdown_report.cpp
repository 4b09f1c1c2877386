#include "formats/markdown_report.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "formats/growth_wording.h"
#include "formats/text_report.h"
#include "formats/wording.h"

namespace unpin {
namespace {

std::string escaped(std::string_view text) {
  constexpr std::string_view kMarkup = "\\`*_[]<>&~|#$@!";
  std::string result;
  for (const char letter : text) {
    if (kMarkup.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

/// A run of backticks that `text` does not have.
std::string fence_for(std::string_view text, size_t shortest) {
  std::string fence(shortest, '`');
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

std::string code(std::string_view text) {
  const std::string fence = fence_for(text, 1);
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", text);
}

std::string fix_to_markdown(size_t number, const Fix& fix) {
  std::vector<std::string> labels;
  labels.reserve(fix.edges.size());
  for (const FixEdge& edge : fix.edges) labels.push_back(code(edge.edges.label));
  std::string text =
      fmt::format("\n**Fix {}{}**{}{}\n\n{}\n", number,
                  fix.frees_bytes == 0 ? "" : " frees " + format_bytes(fix.frees_bytes),
                  labels.empty() ? "" : ": ", fmt::join(labels, " and "), escaped(fix.advice));
  const std::vector<Location> sites = fix.sites();
  if (!sites.empty()) text += "\n";
  for (const Location& site : sites) text += fmt::format("- {}\n", code(short_location(site)));
  return text;
}

}  // namespace

std::string versions_of(const ProcessInfo& process) {
  std::string text = "Python " + process.python;
  for (const std::string& runtime : process.runtimes) text += ", " + runtime;
  return text;
}

std::string to_markdown(const Snapshot& snapshot, const Finding& finding) {
  const std::string traces = traces_to_text(snapshot, finding);
  std::string nature = nature_of(snapshot, finding);
  if (finding.growth) {
    for (const std::string& line : describe_growth(finding)) nature += " · " + line;
  }
  std::string text = fmt::format("### {0}: {1}\n\n{2}\n\n{3}text\n{4}{3}\n",
                                 absl::AsciiStrToUpper(std::string(to_string(finding.verdict))),
                                 escaped(amount_of(snapshot, finding)), escaped(nature),
                                 fence_for(traces, 3), traces);
  for (size_t index = 0; index < finding.fixes.size(); ++index)
    text += fix_to_markdown(index + 1, finding.fixes[index]);
  return text +
         fmt::format("\nFound by unpin in {}{}.\n", escaped(versions_of(snapshot.process)),
                     finding.signature.empty() ? "" : "; signature " + code(finding.signature));
}

}  // namespace unpin
