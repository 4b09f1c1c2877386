#include "analysis/diagnose.h"
#include "base/text.h"
#include "fuzz/targets.h"
#include "report/chrome/heap_snapshot.h"
#include "report/diagram/dot.h"
#include "report/html/html_finding.h"
#include "report/html/html_peak.h"
#include "report/json/json_report.h"
#include "report/json/peak_json.h"
#include "report/sarif/sarif.h"
#include "report/text/markdown_report.h"
#include "report/text/peak_text.h"
#include "report/text/text_report.h"

namespace unpin::fuzz {

void report_on(const Snapshot& snapshot) {
  const auto print = [&](const auto& report) {
    to_json(snapshot, report);
    to_text(snapshot, report, Colour::On);
  };
  Progress progress;
  RetentionGraph retention(snapshot, progress);
  if (snapshot.timeline) {
    const PeakReport peak = explain_peak(retention);
    print(peak);
    peak_section(snapshot, peak);
  }
  LeakReport leaks = diagnose(retention, {.min_bytes = 1});
  print(leaks);
  print(list_buffers(retention, 0, 50));
  to_dot(snapshot, leaks.findings);
  if (!leaks.findings.empty()) {
    const Selection first{snapshot, leaks, {1}};
    to_markdown(snapshot, leaks.findings.front());
    to_markdown(first);
    to_sarif(first, "/project", "0");
    finding_card(snapshot, leaks.findings.front(), 1, "");
  }
  // These start again from the whole heap, and a large one would take most of the time.
  constexpr uint32_t kSmallHeap = 2000;
  if (snapshot.buffers.empty() || snapshot.node_count() > kSmallHeap) return;
  write_heap_snapshot({snapshot, leaks, {}}, [](std::string_view) { return true; }, progress);
  const std::string subject = format_address(snapshot.address[snapshot.buffers.front().node]);
  if (Result<WhyReport> holders = why(snapshot, subject, {}, 5, progress)) {
    print(*holders);
  }
  const std::vector<std::string> edges{"captures batch"};
  if (const Result<WhatIfReport> freed = what_if(snapshot, edges, progress)) print(*freed);
}

}  // namespace unpin::fuzz
