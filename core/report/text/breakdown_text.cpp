#include "report/text/breakdown_text.h"

#include <fmt/format.h>

#include "base/text.h"
#include "report/gpu_wording.h"
#include "report/growth_wording.h"

namespace unpin {

void add_prose(Page& page, const std::string& text) {
  constexpr size_t kProseWidth = 94;
  std::string_view margin = "  ";
  for (const std::string& part : wrap(text, kProseWidth)) {
    page.line(fmt::format("{}{}", margin, part));
    margin = "    ";
  }
}

void add_lines(Page& page, std::span<const BreakdownLine> lines,
               std::span<const std::string> changes) {
  std::vector<std::string> labels = tree_strokes(lines);
  size_t width = 0;
  for (size_t index = 0; index < lines.size(); ++index)
    width = std::max(width, count_characters(labels[index] += lines[index].label));
  for (size_t index = 0; index < lines.size(); ++index) {
    const BreakdownLine& line = lines[index];
    const std::string text = fmt::format(
        "{:>12}{}  {}", amount_of(line),
        changes.empty() ? "" : fmt::format("{:>13}", changes[index]), padded(labels[index], width));
    const bool is_leak = line.id.ends_with("/leaked") && line.bytes != 0;
    page.line(fmt::format("{}  {}", is_leak ? page.paint(kRed, text) : text,
                          page.paint(kDim, line.source)));
  }
}

void add_change(Page& page, const BreakdownChange& change) {
  std::vector<std::string> differences(change.lines.size());
  for (size_t index = 0; index < differences.size(); ++index) {
    const std::optional<uint64_t> now = change.lines[index].bytes, before = change.before[index];
    if (!now || now == before) continue;
    differences[index] =
        before ? signed_bytes(static_cast<int64_t>(*now - *before)) : "was unknown";
  }
  add_lines(page, change.lines, differences);
}

}  // namespace unpin
