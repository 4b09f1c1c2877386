#pragma once

#include "analysis/host/host_causes.h"
#include "analysis/retention/breakdown.h"
#include "base/result.h"

namespace unpin {

inline constexpr size_t kHoldersOfEachLine = 3;

/// Where the resident memory of a process, or of a family, is.
struct HostReport {
  struct Member {
    std::string name;
    uint64_t pid = 0;
    uint64_t resident_bytes = 0;
    uint64_t proportional_bytes = 0;
  };

  uint64_t resident_bytes = 0;
  uint64_t unexplained_bytes = 0;
  uint64_t trim_frees_bytes = 0;
  uint64_t lazy_free_bytes = 0;
  std::vector<BreakdownLine> lines;
  std::vector<HostHolder> holders;  // the largest of each line first
  std::vector<HostCause> causes;
  std::vector<Member> members;  // with --children
  std::vector<std::string> warnings;
};

HostReport report_on_host(const HostSummary& summary, size_t holders_of_each);

/// Refuses a snapshot from before host memory was recorded.
Result<> check_has_host(const Snapshot& snapshot);

/// With the snapshot's warnings. It must pass `check_has_host`.
HostReport account_for_host(RetentionGraph& retention, size_t holders_of_each);

}  // namespace unpin
