#include "report/ranks/member_summary.h"

#include "analysis/diagnose.h"
#include "analysis/growth/growth_report.h"
#include "report/json/json_writer.h"
#include "report/wording.h"

namespace unpin {
namespace {

bool is_listed(const Snapshot& snapshot, const Finding& finding, const MergeOptions& options) {
  return !finding.is_minor || options.leaks.all ||
         (finding.growth && is_leak(finding.growth->trend) && !awaits_collector(snapshot, finding));
}

Rendering render(const Snapshot& snapshot, const Finding& finding, TextStyle style) {
  Page page(snapshot, style);
  page.details(finding, finding.verdict == Verdict::Held ? 1 : kMostTraces);
  return {amount_of(snapshot, finding), nature_of(snapshot, finding), page.take(),
          Writer(snapshot).finding(finding).dump(-1, ' ', false, Json::error_handler_t::replace),
          !finding.devices.empty() && !is_host(snapshot, finding.devices.front().device)};
}

MemberReport digest(const Snapshot& snapshot, LeakReport report, const MergeOptions& options) {
  MemberReport result{.member = {.pid = snapshot.process.pid},
                      .findings = std::move(report.findings),
                      .warnings = std::move(report.warnings),
                      .doubts = std::move(report.doubts)};
  for (const DeviceSummary& device : report.devices) {
    result.member.devices.push_back({std::string(snapshot.strings[device.total.device]),
                                     device.total.bytes, device.total.buffers});
  }
  for (Finding& finding : result.findings) {
    result.renderings.emplace_back();
    if (is_listed(snapshot, finding, options))
      result.renderings.back() = render(snapshot, finding, options.style);
    finding.targets = std::vector<NodeId>();
    finding.traces.clear();
  }
  return result;
}

}  // namespace

// A finding that is minor on one rank still shows that the rank has it.
MemberReport summarise(const Snapshot& snapshot, const MergeOptions& options, Progress& progress) {
  LeakReport report =
      diagnose(snapshot, {.min_bytes = options.leaks.min_bytes, .all = true}, progress);
  return digest(snapshot, std::move(report), options);
}

MemberReport summarise(const Series& series, const MergeOptions& options, Progress& progress) {
  GrowthReport report = judge_growth(
      series, {.leaks = {.min_bytes = options.leaks.min_bytes, .all = true}}, progress);
  const uint64_t judged_steps = report.judged_steps;
  MemberReport result = digest(series.last(), std::move(report), options);
  result.member.judged_steps = judged_steps;
  return result;
}

}  // namespace unpin
