#pragma once

#include "analysis/ranks/member_report.h"
#include "report/text/text_page.h"

// Reduces one process of a job to a MemberReport, with its findings already in words and in JSON.
namespace unpin {

struct MergeOptions {
  LeakOptions leaks;
  uint64_t warmup = 1;  // the snapshot of each member that is its baseline
  Review review;
  TextStyle style = Colour::Off;
  bool is_rejudged = false;  // by options that a finished report cannot follow
};

MemberReport summarise(const Snapshot& snapshot, const MergeOptions& options, Progress& progress);
MemberReport summarise(const Series& series, const MergeOptions& options, Progress& progress);

/// From what `--json` wrote for `leaks`, or for steps.
Result<MemberReport> read_member_report(const std::string& path, const MergeOptions& options);

}  // namespace unpin
