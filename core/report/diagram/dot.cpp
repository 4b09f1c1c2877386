#include "report/diagram/dot.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/text.h"
#include "report/native_wording.h"
#include "report/selection.h"
#include "report/wording.h"

namespace unpin {
namespace {

constexpr size_t kLongestLine = 110;
constexpr size_t kCaptionWidth = 64;
constexpr std::string_view kStart = R"(digraph unpin {
  graph [fontname="Helvetica", fontsize=12, labeljust=l, nodesep=0.4, ranksep=0.3, pad=0.15];
  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", fillcolor=white, color="#4b5563", margin="0.16,0.08"];
  edge [fontname="Helvetica", fontsize=11, color="#4b5563"];
)";

/// Lines as one quoted label. Graphviz expands backslashes and entities even in plain labels.
std::string label(const std::vector<std::string>& lines, std::string_view line_end = "\\n") {
  std::string text;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    text += absl::StrReplaceAll(shorten(line, kLongestLine),
                                {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
    text += line_end;
  }
  return fmt::format("\"{}\"", text);
}

std::string caption(const Snapshot& snapshot, const Finding& finding, size_t number) {
  std::vector<std::string> lines{
      fmt::format("#{} {}  {}", number, verdict_of(finding), amount_of(snapshot, finding)),
      nature_of(snapshot, finding)};
  if (!finding.fixes.empty() && !is_owner(finding)) {
    const Fix& fix = finding.fixes.front();
    lines.emplace_back(" ");
    for (std::string& line :
         wrap(fmt::format(
                  "Fix, frees {}: {}",
                  format_bytes(fix.frees_bytes == 0 ? fix.frees_native_bytes : fix.frees_bytes),
                  fix.advice),
              kCaptionWidth)) {
      lines.push_back(std::move(line));
    }
    for (const Location& site : fix.sites()) lines.push_back("at " + short_location(site));
  }
  lines.emplace_back(" ");
  return label(lines, "\\l");
}

std::string style_of(Picture::Node::Look look) {
  using enum Picture::Node::Look;
  switch (look) {
    case Buffer: return R"(, shape=box3d, style=filled, fillcolor="#dbeafe", color="#1d4ed8")";
    case InCycle:
      return fmt::format(R"(, fillcolor="#ffedd5", color="{}", penwidth=2)", Picture::kCycleColour);
    case Start: return R"(, fillcolor="#e5e7eb", peripheries=2)";
    case Plain: break;
  }
  return "";
}

std::string style_of(Picture::Edge::Look look) {
  using enum Picture::Edge::Look;
  switch (look) {
    case Cut:
      return fmt::format(
          R"(, color="{0}", fontcolor="{0}", fontname="Helvetica-Bold", fontsize=12, penwidth=3, style=dashed)",
          Picture::kCutColour);
    case InCycle:
      return fmt::format(R"(, color="{0}", fontcolor="{0}", penwidth=2)", Picture::kCycleColour);
    case Uncertain: return ", style=dotted";
    case Plain: break;
  }
  return "";
}

std::string statements(const Picture& picture, size_t number) {
  std::string text;
  for (size_t index = 0; index < picture.nodes.size(); ++index) {
    const Picture::Node& node = picture.nodes[index];
    text += fmt::format("    f{}n{} [label={}{}];\n", number, index, label(node.lines()),
                        style_of(node.look));
  }
  for (const Picture::Edge& edge : picture.edges) {
    text += fmt::format("    f{0}n{1} -> f{0}n{2} [label={3}{4}];\n", number, edge.from, edge.to,
                        label({"  " + edge.name + "  "}), style_of(edge.look));
  }
  return text;
}

/// Native blocks have no path from an object, so their stack stands in its place.
std::string blocks_statement(const Finding& finding, size_t number) {
  std::vector<std::string> lines = describe_blocks(finding);
  if (finding.origin)
    std::ranges::move(describe_frames(*finding.origin), std::back_inserter(lines));
  return fmt::format("    f{}blocks [label={}{}];\n", number, label(lines, "\\l"),
                     style_of(Picture::Node::Look::Buffer));
}

std::string warning_statement(std::span<const std::string> warnings) {
  if (warnings.empty()) return "";
  std::vector<std::string> lines;
  for (const std::string& warning : warnings)
    std::ranges::move(wrap("Warning: " + warning, kCaptionWidth), std::back_inserter(lines));
  return fmt::format(R"(  warnings [label={}, shape=note, style=filled, fillcolor="#fef9c3"];{})",
                     label(lines, "\\l"), '\n');
}

}  // namespace

std::string to_dot(const Snapshot& snapshot, std::span<const Finding> findings, size_t first_number,
                   std::span<const std::string> warnings) {
  std::string text(kStart);
  if (findings.empty()) text += "  none [label=\"No findings\"];\n";
  size_t number = first_number;
  for (const Finding& finding : findings) {
    text += fmt::format(
        "  subgraph cluster_{} {{\n    label={};\n    color=\"#9ca3af\"; style=rounded; "
        "margin=16;\n{}  }}\n",
        number, caption(snapshot, finding, number),
        finding.is_native() ? blocks_statement(finding, number)
                            : statements(picture_of(snapshot, finding), number));
    ++number;
  }
  return text + warning_statement(warnings) + "}\n";
}

std::string to_dot(const Picture& picture) {
  return fmt::format("{}{}}}\n", kStart, statements(picture, 1));
}

}  // namespace unpin
