#include "report/selection.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "report/growth_wording.h"
#include "report/wording.h"

namespace unpin {

namespace {

/// Empty unless the steps say more than their last snapshot does.
std::string headline_of_steps(const GrowthReport& report) {
  double rate = 0;
  for (const Finding& finding : report.findings) {
    if (finding.fails_check() && is_leak(finding.growth->trend))
      rate += finding.growth->all_bytes();
  }
  if (rate >= 1) return "A leak of " + describe_byte_rate(rate, report.unit).substr(1);
  const bool is_clear = !report.has_leak() && report.doubts.empty() &&
                        !has_suppressed_leak(report.findings) &&
                        std::ranges::none_of(report.findings, &Finding::is_growing_suspect);
  return is_clear ? "No leak in " + describe_span(report.judged_steps, report.unit) : "";
}

}  // namespace

uint64_t bytes_judged(const Selection& selection, const DeviceSummary& device, Verdict verdict) {
  // The summary has what is unreachable, including that of findings too small to be listed.
  uint64_t bytes = verdict == Verdict::Leak ? device.leaked_bytes : 0;
  for (const Finding& finding : selection.report.findings) {
    if (finding.verdict != verdict || finding.kind != Kind::Retained) continue;
    for (const DeviceBytes& part : finding.devices) {
      if (part.device == device.total.device) bytes += part.bytes;
    }
  }
  return bytes;
}

std::string headline_of(const Selection& selection) {
  if (selection.steps != nullptr) {
    if (std::string text = headline_of_steps(*selection.steps); !text.empty()) return text;
  }
  const LeakReport& report = selection.report;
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
  if (!report.has_leak() && !report.findings.empty() && selection.steps == nullptr)
    remarks.emplace_back("One snapshot cannot show growth; `unpin watch` can.");
  if (std::string working = working_memory_line(report); !working.empty())
    remarks.push_back(std::move(working));
  if (selection.numbers.size() < report.findings.size()) {
    remarks.push_back(fmt::format("This has {} of {}; --all lists them all.",
                                  format_count(selection.numbers.size()),
                                  counted(report.findings.size(), "finding")));
  }
  if (std::string folded = folded_line(report.folded); !folded.empty())
    remarks.push_back(std::move(folded));
  remarks.push_back(explained_share(report.accounting));
  return remarks;
}

}  // namespace unpin
