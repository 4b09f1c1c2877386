#include "analysis/diagnose.h"

#include "analysis/diagnosis/choice.h"
#include "analysis/diagnosis/evidence.h"
#include "analysis/diagnosis/explanation.h"
#include "analysis/diagnosis/finding_order.h"
#include "analysis/diagnosis/former_names.h"
#include "analysis/diagnosis/merging.h"
#include "analysis/fixes/advice.h"
#include "analysis/fixes/workaround.h"
#include "analysis/review/known_leaks.h"

namespace unpin {
namespace {

/// An owner is no mistake, so there is no better edge to look for.
bool is_worth_a_choice(const Finding& finding) {
  return finding.verdict != Verdict::Held &&
         (!finding.is_minor || (finding.growth && is_leak(finding.growth->trend)));
}

void finish(const Snapshot& snapshot, Finding& finding) {
  sum_up_evidence(snapshot, finding);
  advise(snapshot, finding);
  finding.library = fault_in_library(snapshot, finding);
  finding.known_leak = recognise(snapshot, finding);
}

}  // namespace

LeakReport diagnose(RetentionGraph& retention, const LeakOptions& options, const Revision& revise) {
  LeakReport report = find_leaks(retention, options);
  add_names_through_shell(retention, options, report.findings);
  // A revision gives what several findings share to the first of them.
  rank_by_size(retention.snapshot(), report.findings, options.min_bytes);
  if (revise) revise(report.findings);
  std::vector<Finding> owners;
  for (Finding& finding : report.findings) {
    if (!is_worth_a_choice(finding)) continue;
    if (std::optional<Finding> rest = choose_fixes(retention, options.hindsight, finding)) {
      rest->is_minor = rest->bytes < options.min_bytes;
      owners.push_back(std::move(*rest));
    }
  }
  std::ranges::move(owners, std::back_inserter(report.findings));
  if (options.merges) merge_by_fix(retention, report.findings);
  rank_by_size(retention.snapshot(), report.findings, options.min_bytes);
  for (Finding& finding : report.findings) finish(retention.snapshot(), finding);
  return report;
}

LeakReport diagnose(const Snapshot& snapshot, const LeakOptions& options, Progress& progress) {
  RetentionGraph retention(snapshot, progress);
  return diagnose(retention, options);
}

Finding diagnose_group(RetentionGraph& retention, const HolderGroup& group) {
  Finding finding = explain(retention, group, retention.region_of(group.targets));
  finding.native_bytes = native_bytes(retention.snapshot(), group.targets);
  if (is_worth_a_choice(finding)) choose_fixes(retention, nullptr, finding);
  finish(retention.snapshot(), finding);
  return finding;
}

}  // namespace unpin
