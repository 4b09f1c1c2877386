#include "formats/text_report.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/text.h"
#include "formats/wording.h"

namespace unpin {
namespace {

constexpr size_t kAdviceWidth = 90;
constexpr size_t kMostTraces = 4;
constexpr size_t kNodeColumn = 50;

// ANSI attributes.
constexpr std::string_view kBold = "1", kDim = "2", kRed = "1;31", kGreen = "1;32",
                           kYellow = "1;33";

std::string padded(std::string text, size_t width) {
  return text.append(width - std::min(width, count_characters(text)), ' ');
}

class Page {
 public:
  Page(const Snapshot& snapshot, Colour colour) : snapshot_(snapshot), colour_(colour) {}

  std::string take() { return std::move(text_); }

  std::string paint(std::string_view attributes, std::string_view text) const {
    return colour_ == Colour::On ? fmt::format("\x1b[{}m{}\x1b[0m", attributes, text)
                                 : std::string(text);
  }

  void line(std::string_view text = {}) { text_.append(text).append("\n"); }

  void heading() {
    const ProcessInfo& process = snapshot_.process;
    std::string text = "Python " + process.python;
    for (const std::string& runtime : process.runtimes) text += ", " + runtime;
    text += fmt::format(" · {}", counted(snapshot_.node_count(), "object"));
    if (process.paused_microseconds != 0)
      text += fmt::format(" · paused {} ms", (process.paused_microseconds + 999) / 1000);
    line(paint(kDim, text));
  }

  void device(const DeviceBytes& total, std::string_view remark) {
    line(fmt::format("{}  {} in {}{}", paint(kBold, snapshot_.strings[total.device]),
                     format_bytes(total.bytes), counted(total.buffers, "buffer"), remark));
  }

  void warnings(std::span<const std::string> warnings) {
    if (!warnings.empty()) line();
    for (const std::string& warning : warnings)
      line(fmt::format("{} {}", paint(kYellow, "Warning:"), warning));
  }

  void finding(const std::string& number, const Finding& finding) {
    constexpr std::array kVerdictColours{kRed, kYellow, kBold};
    const std::string verdict = absl::AsciiStrToUpper(std::string(to_string(finding.verdict)));
    line();
    line(fmt::format("{}  {} · {}", paint(kVerdictColours[raw(finding.verdict)], number + verdict),
                     paint(kBold, amount_of(snapshot_, finding)), nature_of(snapshot_, finding)));
    // An ordinary owner needs no proof; the fix names all its holders.
    const size_t most = finding.verdict == Verdict::Held && !number.empty() ? 1 : kMostTraces;
    for (const Trace& way :
         std::span(finding.traces).first(std::min(most, finding.traces.size()))) {
      if (&way != &finding.traces.front()) line(paint(kDim, "   and"));
      trace(way);
    }
    for (size_t index = 0; index < std::min(most, finding.fixes.size()); ++index)
      fix(index + 1, finding.fixes[index]);
  }

  void traces(const Finding& finding) {
    for (const Trace& way : finding.traces) {
      if (&way != &finding.traces.front()) line("   and");
      trace(way);
    }
  }

 private:
  void node(std::string_view margin, NodeId id, std::string_view remark = {}) {
    const std::string text = fmt::format("{}{}{}", margin, describe_node(snapshot_, id), remark);
    const std::string note = note_on(snapshot_, id);
    line(note.empty() ? text : fmt::format("{}  {}", padded(text, kNodeColumn), paint(kDim, note)));
  }

  void hop(std::string_view margin, std::string_view stroke, const Hop& hop) {
    const std::string name = describe_hop(snapshot_, hop);
    line(fmt::format("{}{}", margin,
                     hop.is_cut ? paint(kRed, "✂ " + name) : fmt::format("{} {}", stroke, name)));
  }

  void trace(const Trace& way) {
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

  void fix(size_t number, const Fix& fix) {
    std::vector<std::string_view> labels;
    labels.reserve(fix.edges.size());
    for (const FixEdge& edge : fix.edges) labels.emplace_back(edge.edges.label);
    if (labels.empty()) labels.emplace_back("release the reference");
    const std::string frees =
        fix.frees_bytes == 0 ? "" : fmt::format(" frees {}", format_bytes(fix.frees_bytes));
    line(fmt::format("   {} {}", paint(kGreen, fmt::format("Fix {}{}:", number, frees)),
                     fmt::join(labels, "  and  ")));
    for (const std::string& part : wrap(fix.advice, kAdviceWidth))
      line(fmt::format("     {}", part));
    for (const Location& site : fix.sites())
      line(paint(kDim, fmt::format("     at {}:{}", site.file, site.line)));
  }

  const Snapshot& snapshot_;
  Colour colour_;
  std::string text_;
};

std::string leaked_share(const DeviceSummary& device) {
  if (device.leaked_bytes == 0) return ", all of it reachable";
  if (device.leaked_bytes == device.total.bytes) return ", all of it leaked";
  return fmt::format(", {} of it leaked", format_bytes(device.leaked_bytes));
}

std::string folded_line(const LeakReport::Folded& folded) {
  std::vector<std::string> parts;
  if (folded.findings != 0)
    parts.push_back(fmt::format("{} ({})", counted(folded.findings, "smaller finding"),
                                format_bytes(folded.bytes)));
  if (folded.empty_cycles != 0)
    parts.push_back(counted(folded.empty_cycles, "dead cycle") + " without a buffer");
  if (folded.lost_counts != 0)
    parts.push_back(counted(folded.lost_counts, "small leaked count") +
                    ", as imports leave behind");
  return parts.empty() ? ""
                       : fmt::format("Not shown: {}. --all lists them.", fmt::join(parts, "; "));
}

}  // namespace

std::string to_text(const Snapshot& snapshot, const LeakReport& report, Colour colour) {
  Page page(snapshot, colour);
  page.heading();
  for (const DeviceSummary& device : report.devices)
    page.device(device.total, leaked_share(device));
  if (report.devices.empty()) page.line("No tensor or other buffer was found.");
  for (size_t index = 0; index < report.findings.size(); ++index) {
    page.finding(fmt::format("#{} ", index + 1), report.findings[index]);
  }
  const std::string folded = folded_line(report.folded);
  page.line();
  if (!report.has_leak()) {
    page.line(report.findings.empty()
                  ? "No leak found."
                  : "No certain leak: one snapshot cannot show whether what is reachable grows.");
  }
  if (!folded.empty()) page.line(page.paint(kDim, folded));
  page.line(page.paint(kDim, explained_share(report.accounting)));
  page.warnings(report.warnings);
  return page.take();
}

std::string traces_to_text(const Snapshot& snapshot, const Finding& finding) {
  Page page(snapshot, Colour::Off);
  page.traces(finding);
  return page.take();
}

std::string to_text(const Snapshot& snapshot, const BufferList& list, Colour colour) {
  Page page(snapshot, colour);
  page.heading();
  for (const DeviceBytes& device : list.devices) page.device(device, "");
  if (list.devices.empty()) page.line("No tensor or other buffer was found.");
  std::vector<std::array<std::string, 5>> table{{"BYTES", "DEVICE", "WHAT", "ADDRESS", "OWNER"}};
  for (const BufferRow& row : list.rows) {
    std::string what = describe_node(snapshot, row.shown);
    if (row.tensors > 1) what += fmt::format(" +{}", row.tensors - 1);
    table.push_back({format_bytes(row.buffer->bytes),
                     std::string(snapshot.strings[row.buffer->device]), what,
                     format_address(snapshot.address[row.shown]),
                     row.kind < Kind::Retained ? "dead cycle: " + row.owner : row.owner});
  }
  std::array<size_t, 4> widths{};
  for (const auto& row : table) {
    for (size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], count_characters(row[column]));
  }
  if (!list.rows.empty()) page.line();
  for (const auto& row : std::span(table).first(list.rows.empty() ? 0 : table.size())) {
    page.line(fmt::format("{:>{}}  {}  {}  {}  {}", row[0], widths[0], padded(row[1], widths[1]),
                          padded(row[2], widths[2]), padded(row[3], widths[3]), row[4]));
  }
  if (list.unlisted.buffers != 0) {
    page.line(fmt::format("Not shown: {} ({}). --all lists them.",
                          counted(list.unlisted.buffers, "smaller buffer"),
                          format_bytes(list.unlisted.bytes)));
  }
  page.line(page.paint(kDim, explained_share(list.accounting)));
  page.warnings(snapshot.process.warnings);
  return page.take();
}

std::string to_text(const Snapshot& snapshot, const WhyReport& report, Colour colour) {
  constexpr size_t kMostHolders = 20;
  Page page(snapshot, colour);
  page.heading();
  page.line(page.paint(kBold, report.subject) + ", held directly by:");
  for (const DirectHolder& holder :
       std::span(report.holders).first(std::min(kMostHolders, report.holders.size()))) {
    page.line(fmt::format(
        "   {}  {}{}", describe_node(snapshot, holder.holder),
        describe_hop(snapshot, {.edge = holder.edge}),
        holder.count > 1 ? fmt::format("  and {} like it", format_count(holder.count - 1)) : ""));
  }
  if (report.holders.size() > kMostHolders) {
    page.line(fmt::format("   and {} (--json lists all)",
                          counted(report.holders.size() - kMostHolders, "other holder")));
  }
  if (report.unexplained_references != 0)
    page.line("   native code, by " +
              counted(report.unexplained_references, "unexplained reference"));
  if (report.roots != 0)
    page.line("   the interpreter, which keeps " + counted(report.roots, "root") + " for good");
  for (const Finding& finding : report.findings) page.finding("", finding);
  if (report.unlisted_nodes != 0) {
    page.line(fmt::format("\nNot shown: the holders of {} more. --all lists them.",
                          format_count(report.unlisted_nodes)));
  }
  page.warnings(snapshot.process.warnings);
  return page.take();
}

std::string to_text(const Snapshot& snapshot, const WhatIfReport& report, Colour colour) {
  Page page(snapshot, colour);
  page.heading();
  for (const std::string& label : report.labels) page.line(page.paint(kRed, "✂ " + label));
  page.line(
      page.paint(kBold, report.frees_bytes == 0
                            ? "Frees no buffer."
                            : fmt::format("Frees {}, in {}.", amount_of(snapshot, report.devices),
                                          counted(report.frees_buffers, "buffer"))));
  if (report.bytes_after_collection != 0) {
    page.line(fmt::format("{} of that is in a cycle, and waits for gc.collect().",
                          format_bytes(report.bytes_after_collection)));
  }
  if (report.still_held_bytes != 0) {
    page.line(fmt::format("{} behind the cut has another holder; `unpin why` names it.",
                          format_bytes(report.still_held_bytes)));
  }
  page.warnings(snapshot.process.warnings);
  return page.take();
}

}  // namespace unpin
