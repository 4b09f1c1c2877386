#include "report/selection.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "base/text.h"
#include "report/text/text_page.h"
#include "report/wording.h"

namespace unpin {

std::string headline_of(const LeakReport& report) {
  if (!report.has_leak() && !report.doubts.empty()) return "Undecided";
  if (!report.has_leak() && has_suppressed_leak(report.findings))
    return "No leak but what is suppressed";
  if (!report.has_leak()) return report.findings.empty() ? "No leak found" : "No certain leak";
  uint64_t buffers = 0;
  uint64_t objects = 0;
  uint64_t native = 0;
  for (const DeviceSummary& device : report.devices) buffers += device.leaked_bytes;
  for (const Finding& finding : report.findings) {
    if (finding.verdict == Verdict::Leak) objects += finding.object_bytes;
    if (finding.verdict == Verdict::Leak) native += finding.native_bytes;
  }
  if (native > std::max(buffers, objects)) return format_bytes(native) + " of native memory leaked";
  if (objects <= buffers) return buffers == 0 ? "A leak" : format_bytes(buffers) + " leaked";
  return fmt::format("{}{} of objects leaked",
                     buffers == 0 ? "" : format_bytes(buffers) + " of buffers and ",
                     format_bytes(objects));
}

std::string verdict_of(const Finding& finding) {
  return absl::AsciiStrToUpper(std::string(to_string(finding.verdict)));
}

std::vector<std::string> closing_remarks(const Selection& selection) {
  const LeakReport& report = selection.report;
  std::vector<std::string> remarks = report.doubts;
  if (!report.has_leak() && !report.findings.empty())
    remarks.emplace_back("One snapshot cannot show whether what is reachable grows.");
  if (selection.numbers.size() < report.findings.size()) {
    remarks.push_back(fmt::format("This has {} of {}; unpin leaks lists them all.",
                                  format_count(selection.numbers.size()),
                                  counted(report.findings.size(), "finding")));
  }
  if (std::string folded = folded_line(report.folded); !folded.empty())
    remarks.push_back(std::move(folded));
  remarks.push_back(explained_share(report.accounting));
  return remarks;
}

}  // namespace unpin
