#include "analysis/diagnose.h"

#include "analysis/diagnosis/explanation.h"
#include "analysis/fixes/advice.h"
#include "analysis/review/known_leaks.h"

namespace unpin {
namespace {

void finish(const Snapshot& snapshot, Finding& finding) {
  advise(snapshot, finding);
  finding.known_leak = recognise(snapshot, finding);
}

}  // namespace

LeakReport diagnose(RetentionGraph& retention, const LeakOptions& options, const Revision& revise) {
  LeakReport report = find_leaks(retention, options);
  if (revise) revise(report.findings);
  for (Finding& finding : report.findings) finish(retention.snapshot(), finding);
  return report;
}

LeakReport diagnose(const Snapshot& snapshot, const LeakOptions& options, Progress& progress) {
  RetentionGraph retention(snapshot, progress);
  return diagnose(retention, options);
}

Finding diagnose_group(RetentionGraph& retention, const HolderGroup& group) {
  Finding finding = explain(retention, group, retention.region_of(group.targets));
  finish(retention.snapshot(), finding);
  return finding;
}

}  // namespace unpin
