#include "report/text/markdown_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "patch/diff.h"
#include "report/diagram/mermaid.h"
#include "report/growth_wording.h"
#include "report/native_wording.h"
#include "report/text/markdown_text.h"
#include "report/text/text_report.h"
#include "report/wording.h"

namespace unpin {
namespace {

using markdown::code;
using markdown::code_block;
using markdown::escaped;

std::string opening(const Snapshot& snapshot, const Finding& finding, std::string_view number) {
  std::string nature = nature_of(snapshot, finding);
  if (finding.growth) {
    for (const std::string& line : describe_growth(finding)) nature += " · " + line;
  }
  return fmt::format("### {}{}: {}\n\n{}", number, verdict_of(finding),
                     escaped(amount_of(snapshot, finding)), escaped(nature));
}

std::string labels_as_code(const Fix& fix) {
  std::vector<std::string> labels;
  labels.reserve(fix.edges.size());
  for (const FixEdge& edge : fix.edges) labels.push_back(code(edge.edges.label));
  return fmt::to_string(fmt::join(labels, labels.size() == 2 ? " and " : ", "));
}

std::string fixes(const Finding& finding) {
  std::string text;
  if (is_owner(finding)) {
    text = fmt::format("\nOwned by {}. {}\n", labels_as_code(finding.fixes.front()),
                       worth_of_owner(finding));
  }
  for (size_t index = 0; index < (is_owner(finding) ? 0 : finding.fixes.size()); ++index) {
    const Fix& fix = finding.fixes[index];
    text += fmt::format("\n{}\n\n{}\n", markdown_heading_of(index + 1, fix), escaped(fix.advice));
    const std::vector<Location> sites = fix.sites();
    if (!sites.empty()) text += "\n";
    for (const Location& site : sites) text += fmt::format("- {}\n", code(short_location(site)));
    if (!fix.patch) continue;
    const std::string diff = fmt::format("{}\n", fmt::join(readable_diff(*fix.patch), "\n"));
    text += fmt::format("\n{}\n{}\n", code_block("diff", diff), escaped(remarks_on(*fix.patch)));
  }
  for (const std::string& note : notes_with_origin(finding))
    text += fmt::format("\n{}\n", escaped(note));
  return text;
}

std::string warnings(std::span<const std::string> warnings) {
  std::string text;
  for (const std::string& warning : warnings)
    text += fmt::format("\n> **Warning:** {}\n", escaped(warning));
  return text;
}

std::string devices(const Selection& selection) {
  if (selection.report.devices.empty()) return "\nNo tensor or other buffer was found.\n";
  std::string text = "\n| Device | Buffers | Size | Leaked |\n|---|--:|--:|--:|\n";
  for (const DeviceSummary& device : selection.report.devices) {
    const DeviceBytes& total = device.total;
    const uint64_t leaked = bytes_judged(selection, device, Verdict::Leak);
    text +=
        fmt::format("| {} | {} | {} | {} |\n", escaped(selection.snapshot.strings[total.device]),
                    format_count(total.buffers), format_bytes(total.bytes), format_bytes(leaked));
  }
  return text;
}

std::string section(const Snapshot& snapshot, const Finding& finding, size_t number) {
  // A code host would link "#1" to an issue.
  std::string text =
      fmt::format("\n{} · signature {}\n", opening(snapshot, finding, fmt::format("{}. ", number)),
                  code(finding.signature));
  if (!finding.traces.empty()) {
    text += fmt::format("\n{}\n<details><summary>As text</summary>\n\n{}\n</details>\n",
                        code_block("mermaid", to_mermaid(picture_of(snapshot, finding))),
                        code_block("text", traces_to_text(snapshot, finding)));
  }
  return text + fixes(finding);
}

}  // namespace

std::string versions_of(const ProcessInfo& process) {
  std::string text = "Python " + process.python;
  for (const std::string& runtime : process.runtimes) text += ", " + runtime;
  return text;
}

std::string markdown_heading_of(size_t number, const Fix& fix) {
  return fmt::format("**{}**{}{}", heading_of(number, fix), fix.edges.empty() ? "" : ": ",
                     labels_as_code(fix));
}

std::string to_markdown(const Snapshot& snapshot, const Finding& finding) {
  return fmt::format("{}\n\n{}{}{}\nFound by unpin in {}{}.\n", opening(snapshot, finding, ""),
                     code_block("text", traces_to_text(snapshot, finding)), fixes(finding),
                     warnings(snapshot.process.warnings), escaped(versions_of(snapshot.process)),
                     finding.signature.empty() ? "" : "; signature " + code(finding.signature));
}

std::string to_markdown(const Selection& selection) {
  const Snapshot& snapshot = selection.snapshot;
  std::string text =
      fmt::format("## {}\n\nFound by unpin in {}, among {}.\n", headline_of(selection),
                  escaped(versions_of(snapshot.process)), counted(snapshot.node_count(), "object"));
  text += warnings(selection.report.warnings) + devices(selection);
  for (const size_t number : selection.numbers)
    text += section(snapshot, selection.finding(number), number);
  return fmt::format("{}\n---\n\n{}\n", text, fmt::join(closing_remarks(selection), " "));
}

}  // namespace unpin
