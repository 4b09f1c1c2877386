#pragma once

#include "analysis/host/host_summary.h"

namespace unpin {

/// Something abnormal on one line, and what works against it in this process.
struct HostCause {
  std::string line;
  uint64_t bytes = 0;
  std::string summary;
  std::string remedy;
};

/// Largest first. A healthy process has none.
std::vector<HostCause> find_causes(const HostSummary& summary);

}  // namespace unpin
