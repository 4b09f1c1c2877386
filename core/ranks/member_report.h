#pragma once

#include "formats/text_page.h"
#include "ranks/job_report.h"

namespace unpin {

struct MergeOptions {
  LeakOptions leaks;
  uint64_t warmup = 1;  // the snapshot of each member that is its baseline
  Review review;
  TextStyle style = Colour::Off;
  bool is_rejudged = false;  // by options that a finished report cannot follow
};

/// All that a merge needs of one member, so that its snapshots can go.
struct MemberReport {
  Member member;
  std::vector<Finding> findings;                     // the minor ones too
  std::vector<std::optional<Rendering>> renderings;  // of those that its own report would list
  std::vector<std::string> warnings;
};

MemberReport summarise(const Snapshot& snapshot, const MergeOptions& options, Progress& progress);
MemberReport summarise(const Series& series, const MergeOptions& options, Progress& progress);

/// From what `--json` wrote for `leaks`, or for steps.
Result<MemberReport> read_member_report(const std::string& path, const MergeOptions& options);

}  // namespace unpin
