#include "formats/dot.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "base/text.h"
#include "formats/wording.h"

namespace unpin {
namespace {

constexpr size_t kLongestLine = 110;
constexpr size_t kCaptionWidth = 64;
constexpr std::string_view kCycleColour = "#c2570c", kCutColour = "#c81e1e";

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
      fmt::format("#{} {}  {}", number,
                  absl::AsciiStrToUpper(std::string(to_string(finding.verdict))),
                  amount_of(snapshot, finding)),
      nature_of(snapshot, finding)};
  if (!finding.fixes.empty()) {
    const Fix& fix = finding.fixes.front();
    lines.emplace_back(" ");
    for (std::string& line :
         wrap(fmt::format("Fix, frees {}: {}", format_bytes(fix.frees_bytes), fix.advice),
              kCaptionWidth)) {
      lines.push_back(std::move(line));
    }
    for (const Location& site : fix.sites()) lines.push_back("at " + short_location(site));
  }
  lines.emplace_back(" ");
  return label(lines, "\\l");
}

/// The nodes and edges of a finding's traces, each once.
class Box {
 public:
  Box(const Snapshot& snapshot, const Finding& finding, size_t number)
      : snapshot_(snapshot), number_(number) {
    for (const Trace& trace : finding.traces) {
      if (trace.from != Trace::From::Cycle) starts_[trace.start] = trace.from;
      add_node(trace.start);
      for (const Hop& hop : trace.cycle) add_hop(hop, true);
      for (const Hop& hop : trace.path) add_hop(hop, false);
    }
  }

  std::string statements() const {
    std::string text;
    for (const NodeId node : nodes_) text += node_statement(node);
    for (const auto& [hop, in_cycle] : hops_) text += edge_statement(hop, in_cycle);
    return text;
  }

 private:
  void add_node(NodeId node) {
    if (std::ranges::find(nodes_, node) == nodes_.end()) nodes_.push_back(node);
  }

  void add_hop(const Hop& hop, bool in_cycle) {
    add_node(hop.to);
    if (in_cycle) in_cycle_.insert(hop.to);
    const auto known = std::ranges::find_if(
        hops_, [&](const auto& other) { return other.first.edge == hop.edge; });
    if (known == hops_.end()) {
      hops_.emplace_back(hop, in_cycle);
    } else {
      known->first.is_cut |= hop.is_cut;
      known->second |= in_cycle;
    }
  }

  std::string id(NodeId node) const {
    return fmt::format("f{}n{}", number_, std::ranges::find(nodes_, node) - nodes_.begin());
  }

  std::string node_statement(NodeId node) const {
    std::string role;
    std::string style;
    if (buffer_behind(snapshot_, node) != nullptr) {
      style = R"(shape=box3d, style=filled, fillcolor="#dbeafe", color="#1d4ed8")";
    } else if (in_cycle_.contains(node)) {
      style = fmt::format(R"(fillcolor="#ffedd5", color="{}", penwidth=2)", kCycleColour);
    }
    if (const auto start = starts_.find(node); start != starts_.end()) {
      role = start->second == Trace::From::Root ? "(root)" : role_of_native_start(snapshot_, node);
      if (style.empty()) style = R"(fillcolor="#e5e7eb", peripheries=2)";
    }
    return fmt::format("    {} [label={}{}{}];\n", id(node),
                       label({describe_node(snapshot_, node), note_on(snapshot_, node), role}),
                       style.empty() ? "" : ", ", style);
  }

  std::string edge_statement(const Hop& hop, bool in_cycle) const {
    const Label& own = snapshot_.label(hop.edge);
    std::string style;
    if (hop.is_cut) {
      style = fmt::format(
          R"(, color="{0}", fontcolor="{0}", fontname="Helvetica-Bold", fontsize=12, penwidth=3, style=dashed)",
          kCutColour);
    } else if (in_cycle) {
      style = fmt::format(R"(, color="{0}", fontcolor="{0}", penwidth=2)", kCycleColour);
    } else if (own.flags.has(LabelFlag::Inferred) || own.strength != Strength::Strong) {
      style = ", style=dotted";
    }
    const std::string name =
        fmt::format("  {}{}  ", hop.is_cut ? "✂ " : "", describe_hop(snapshot_, hop));
    return fmt::format("    {} -> {} [label={}{}];\n", id(hop.from), id(hop.to), label({name}),
                       style);
  }

  const Snapshot& snapshot_;
  size_t number_;
  std::vector<NodeId> nodes_;
  std::vector<std::pair<Hop, bool>> hops_;
  std::set<NodeId> in_cycle_;
  std::map<NodeId, Trace::From> starts_;
};

}  // namespace

std::string to_dot(const Snapshot& snapshot, std::span<const Finding> findings,
                   size_t first_number) {
  std::string text = R"(digraph unpin {
  graph [fontname="Helvetica", fontsize=12, labeljust=l, nodesep=0.4, ranksep=0.3, pad=0.15];
  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", fillcolor=white, color="#4b5563", margin="0.16,0.08"];
  edge [fontname="Helvetica", fontsize=11, color="#4b5563"];
)";
  if (findings.empty()) text += "  none [label=\"No findings\"];\n";
  size_t number = first_number;
  for (const Finding& finding : findings) {
    text += fmt::format(
        "  subgraph cluster_{} {{\n    label={};\n    color=\"#9ca3af\"; style=rounded; "
        "margin=16;\n{}  }}\n",
        number, caption(snapshot, finding, number), Box(snapshot, finding, number).statements());
    ++number;
  }
  return text + "}\n";
}

}  // namespace unpin
