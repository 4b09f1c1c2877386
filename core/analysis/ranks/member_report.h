#pragma once

#include "analysis/ranks/job_report.h"

namespace unpin {

/// All that a merge needs of one member, so that its snapshots can be freed.
struct MemberReport {
  Member member;
  std::vector<Finding> findings;                     // the minor ones too
  std::vector<std::optional<Rendering>> renderings;  // of those that its own report would list
  std::vector<std::string> warnings;
  std::vector<std::string> doubts;
};

}  // namespace unpin
