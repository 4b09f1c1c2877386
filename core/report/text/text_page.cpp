#include "report/text/text_page.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "analysis/diagnosis/holder_names.h"
#include "base/text.h"
#include "patch/diff.h"
#include "report/growth_wording.h"
#include "report/native_wording.h"
#include "report/source_excerpt.h"
#include "report/wording.h"

namespace unpin {
namespace {

constexpr size_t kAdviceWidth = 90;
constexpr size_t kNodeColumn = 50;
constexpr size_t kBriefSites = 3;

}  // namespace

std::string padded(std::string text, size_t width) {
  return text.append(width - std::min(width, count_characters(text)), ' ');
}

std::string Page::take() {
  if (!problems_.empty()) text_ += "\n" + problems_;
  return std::move(text_);
}

std::string Page::location(const Location& location) const {
  return style_.aids.whole_paths ? fmt::format("{}:{}", location.file, location.line)
                                 : short_location(location);
}

std::string Page::paint(std::string_view attributes, std::string_view text) const {
  return style_.colour == Colour::On ? fmt::format("\x1b[{}m{}\x1b[0m", attributes, text)
                                     : std::string(text);
}

std::string Page::verdict(const std::string& number, const Finding& finding) const {
  constexpr std::array kVerdictColours{kRed, kYellow, kBold};
  return paint(kVerdictColours[raw(finding.verdict)],
               number + absl::AsciiStrToUpper(std::string(to_string(finding.verdict))));
}

void Page::heading() {
  const ProcessInfo& process = snapshot_.process;
  std::string text = "Python " + process.python;
  for (const std::string& runtime : process.runtimes) text += ", " + runtime;
  text += fmt::format(" · {}", counted(snapshot_.node_count(), "object"));
  if (process.paused_microseconds != 0)
    text += fmt::format(" · paused {} ms", (process.paused_microseconds + 999) / 1000);
  line(paint(kDim, text));
}

void Page::device(const DeviceBytes& total, std::string_view remark) {
  line(fmt::format("{}  {} in {}{}", paint(kBold, snapshot_.strings[total.device]),
                   format_bytes(total.bytes), counted(total.buffers, "buffer"), remark));
}

void Page::doubts(const LeakReport& report) {
  if (report.doubts.empty()) return;
  if (!text_.ends_with("\n\n")) line();
  line(paint(kYellow, undecided(report)));
}

void Page::warnings(std::span<const std::string> warnings) {
  if (!warnings.empty()) line();
  for (const std::string& warning : warnings)
    line(fmt::format("{} {}", paint(kYellow, "Warning:"), warning));
}

void Page::finding(const std::string& number, const Finding& finding) {
  line();
  line(fmt::format("{}  {} · {}", verdict(number, finding),
                   paint(kBold, amount_of(snapshot_, finding)), nature_of(snapshot_, finding)));
  reasons(finding);
  // An ordinary owner needs no proof; its holders are all named.
  details(finding, finding.verdict == Verdict::Held && !number.empty() ? 1 : kMostTraces);
  list_as_problem(number, finding, amount_of(snapshot_, finding));
}

void Page::details(const Finding& finding, size_t most_traces) {
  if (finding.growth) {
    for (const std::string& part : describe_growth(finding)) line("   " + paint(kBold, part));
  }
  if (is_owner(finding)) {
    ways(finding, most_traces);
    owner(finding);
    if (finding.known_leak) known_leak(*finding.known_leak);
    return;
  }
  if (!finding.fixes.empty()) fix(finding, 0);
  if (!finding.fixes.empty() && !finding.traces.empty())
    line("   " + paint(kBold, "How it is held:"));
  ways(finding, most_traces);
  origin(finding);
  evidence(finding);
  for (size_t index = 1; index < std::min(most_traces, finding.fixes.size()); ++index)
    fix(finding, index);
  if (finding.library && !finding.known_leak) {
    line("   " + paint(kYellow, blame_of(*finding.library)));
    paragraph("Workaround: " + finding.library->workaround);
  }
  if (finding.known_leak) known_leak(*finding.known_leak);
}

void Page::evidence(const Finding& finding) {
  if (finding.verdict == Verdict::Held || finding.evidence.empty()) return;
  line(fmt::format("   {}", paint(kBold, heading_of_evidence(finding) + ":")));
  constexpr size_t kBriefSentences = 6;
  const std::span<const std::string> all = finding.evidence;
  const size_t shown = is_brief_ ? std::min(kBriefSentences, all.size()) : all.size();
  paragraph(fold_subscripts(fmt::format("{}{}", fmt::join(all.first(shown), " "),
                                        shown == all.size() ? "" : " --all has more.")));
}

void Page::folded(const std::string& number, const Finding& finding, std::string_view summary) {
  line();
  line(fmt::format("{} {}  {}{}", paint(kBold, number + "SUPPRESSED"), to_string(finding.verdict),
                   summary, finding.known_leak ? " · known leak " + finding.known_leak->id : ""));
  reasons(finding);
}

void Page::reasons(const Finding& finding) {
  for (const Suppression& entry : finding.suppressed_by) {
    line(fmt::format("   {} {}",
                     paint(kDim, fmt::format("Suppressed by {}:{}:", entry.file, entry.line)),
                     entry.reason));
  }
}

void Page::signatures(std::span<const Finding> findings) {
  std::vector<std::string> parts;
  for (size_t index = 0; index < findings.size(); ++index) {
    if (findings[index].fails_check())
      parts.push_back(fmt::format("#{} {}", index + 1, findings[index].signature));
  }
  if (!parts.empty())
    line(paint(kDim, fmt::format("Signatures, for --suppressions: {}.", fmt::join(parts, ", "))));
}

void Page::known_leak(const KnownLeak& leak) {
  line(fmt::format("   {} {}", paint(kYellow, fmt::format("Known leak {}:", leak.id)),
                   affected_by(leak)));
  paragraph(leak.summary);
  paragraph("Workaround: " + leak.workaround);
  line(paint(kDim, "     " + leak.url));
}

void Page::paragraph(const std::string& text) {
  for (const std::string& part : wrap(text, kAdviceWidth)) line(fmt::format("     {}", part));
}

void Page::list_as_problem(const std::string& number, const Finding& finding,
                           std::string_view amount) {
  if (!style_.aids.problems || finding.verdict == Verdict::Held || finding.fixes.empty()) return;
  const Fix& first = finding.fixes.front();
  for (const Location& site : first.sites()) {
    problems_ += fmt::format("{}:{}: {}: {}{} of {}: {}. {}\n", site.file, site.line,
                             finding.fails_check() ? "error" : "warning", number,
                             finding.verdict == Verdict::Leak ? "leak" : "suspected leak", amount,
                             edges_of(finding, first), first.advice);
  }
}

void Page::traces(const Finding& finding) { ways(finding, finding.traces.size()); }

void Page::ways(const Finding& finding, size_t most) {
  const std::vector<Trace> all = shown_traces(finding);
  for (const Trace& way : std::span(all).first(std::min(most, all.size()))) {
    if (&way != &all.front()) line(paint(kDim, "   and"));
    trace(way);
  }
}

void Page::node(std::string_view margin, NodeId id, std::string_view remark) {
  const std::string text = fmt::format("{}{}{}", margin, describe_node(snapshot_, id), remark);
  const std::optional<Location> definition = definition_of(snapshot_, id);
  std::string note = definition ? location(*definition) : note_on(snapshot_, id);
  if (const std::optional<Location> made = allocation_site(snapshot_, id))
    note = absl::StrReplaceAll(note, {{short_location(*made), location(*made)}});
  line(note.empty() ? text : fmt::format("{}  {}", padded(text, kNodeColumn), paint(kDim, note)));
}

void Page::hop(std::string_view margin, std::string_view stroke, const Hop& hop) {
  const std::string name = describe_hop(snapshot_, hop);
  line(fmt::format("{}{}", margin,
                   hop.is_cut ? paint(kRed, "✂ " + name) : fmt::format("{} {}", stroke, name)));
}

void Page::trace(const Trace& way) {
  std::string_view margin = "   ";
  if (way.cycle.empty()) {
    node(margin, way.start,
         way.from == Trace::From::NativeCode
             ? fmt::format(" {}", role_of_native_start(snapshot_, way.start))
             : "");
  } else {
    node("   ╭▶ ", way.start);
    for (const Hop& step : std::span(way.cycle).first(way.cycle.size() - 1)) {
      hop("   │  ", "│", step);
      node("   │  ", step.to);
    }
    // The path leaves from the first node, which a longer loop has to name again.
    const bool goes_on = way.cycle.size() == 1 && !way.path.empty();
    hop("   ╰──", goes_on ? "┤" : "╯", way.cycle.back());
    margin = "      ";
    if (!goes_on && !way.path.empty())
      line(fmt::format("{}the same {}", margin, describe_node(snapshot_, way.start)));
  }
  for (size_t index = 0; index < way.path.size(); ++index) {
    // A run of one operation reads better as `AddBackward0 × 4` than as a count of its edges.
    const auto is_run = [&](size_t at) {
      return at != 0 && at < way.path.size() && way.path[at].repeats > 1 &&
             snapshot_.shape(way.path[at].from) == Shape::Backward;
    };
    Hop step = way.path[index];
    if (is_run(index)) step.repeats = 1;
    hop(margin, "│", step);
    node(margin, step.to,
         is_run(index + 1) ? " × " + format_count(way.path[index + 1].repeats) : "");
  }
}

void Page::origin(const Finding& finding) {
  for (const std::string& kind : describe_blocks(finding)) line("   " + kind);
  if (!finding.origin) return;
  line("   " + paint(kYellow, heading_of_origin(finding)));
  for (const std::string& frame : describe_frames(*finding.origin)) line("     " + frame);
}

void Page::owner(const Finding& finding) {
  const Fix& holders = finding.fixes.front();
  if (!holders.edges.empty()) {
    line(fmt::format("   {} {}", paint(kBold, holders.edges.size() == 1 ? "Owner:" : "Owners:"),
                     edges_of(finding, holders)));
  }
  exact_labels(finding, holders);
  if (const std::string worth = worth_of_owner(finding); !worth.empty()) paragraph(worth);
  // No name of the holder tells how to make a library let go.
  if (!holders.edges.empty() && holders.edges.front().edit.kind == EditKind::CallLibrary)
    paragraph(fold_subscripts(holders.advice));
  sites(holders, is_brief_ ? kBriefSites : SIZE_MAX, false);
}

void Page::fix(const Finding& finding, size_t index) {
  const Fix& fix = finding.fixes[index];
  line(fmt::format("   {} {}", paint(kGreen, heading_of(index + 1, fix) + ":"),
                   edges_of(finding, fix)));
  exact_labels(finding, fix);
  paragraph(fold_subscripts(fix.advice));
  // Each edge of the first fix needs its line.
  const size_t brief = index == 0 ? std::max(kBriefSites, fix.edges.size()) : 1;
  sites(fix, is_brief_ ? brief : SIZE_MAX, index == 0 && !fix.patch);
  if (fix.patch) patch(*fix.patch);
}

void Page::exact_labels(const Finding& finding, const Fix& fix) {
  const std::string named = edges_of(finding, fix);
  const auto is_named = [&](const FixEdge& edge) {
    return named.find(edge.edges.label) != std::string::npos;
  };
  if (is_brief_ || std::ranges::all_of(fix.edges, is_named)) return;
  for (const FixEdge& edge : fix.edges) line("       " + edge.edges.label);
}

void Page::sites(const Fix& fix, size_t most, bool quotes_first) {
  const std::vector<Location> all = fix.sites();
  for (const Location& site : std::span(all).first(std::min(most, all.size()))) {
    const std::string place = fmt::format("     at {}:{}", site.file, site.line);
    const bool is_quoted = quotes_first && &site == &all.front();
    line(is_quoted ? place : paint(kDim, place));
    if (!is_quoted) continue;
    const Result<std::vector<SourceLine>> near = source_around(site, snapshot_.process.captured_at);
    for (const auto& [number, text] : near.value_or(std::vector<SourceLine>())) {
      if (number == site.line) line("         " + std::string(absl::StripAsciiWhitespace(text)));
    }
  }
}

void Page::patch(const Patch& patch) {
  constexpr size_t kMostLines = 16;
  for (const auto& file : patch.files()) {
    Patch part = patch;
    std::erase_if(part.edits, [&](const LineEdit& edit) { return edit.file != file; });
    std::vector<std::string> lines = readable_diff(part, 0);
    lines.erase(lines.begin(), lines.begin() + 2);
    std::erase_if(lines, [](const std::string& each) { return each[0] != '+' && each[0] != '-'; });
    line(paint(kDim, "     in " + location({printable(file->path), part.edits.back().first_line})));
    for (const std::string& each : std::span(lines).first(std::min(lines.size(), kMostLines)))
      line("     " + paint(each[0] == '+' ? "32" : "31", each));
    if (lines.size() > kMostLines)
      line(
          paint(kDim, fmt::format("     and {}", counted(lines.size() - kMostLines, "more line"))));
  }
  if (!patch.caveat.empty()) paragraph(patch.caveat);
  if (patch.trial.empty()) paragraph(std::string(untried_remark(patch)));
  if (!patch.trial.empty()) line("     " + patch.trial);
}

}  // namespace unpin
