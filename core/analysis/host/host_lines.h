#pragma once

#include "analysis/host/host_summary.h"
#include "analysis/retention/breakdown.h"

namespace unpin {

/// The id of the deepest line that has a part's bytes.
std::string_view line_of(const HostSummary::Part& part);

/// What no line has.
uint64_t unexplained_bytes(const HostSummary& summary);

/// The resident bytes with their parts, then what is no part of them.
std::vector<BreakdownLine> host_lines(const HostSummary& summary);

BreakdownChange compare_hosts(const HostState& before, const HostState& after);

}  // namespace unpin
