#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/host/host_report.h"

// Phrases on host memory that text, HTML and the viewer share.
namespace unpin {

inline constexpr std::string_view kNothingAbnormal = "Nothing is abnormal.";
inline constexpr std::string_view kHoldersNote =
    "(buffers and objects by their sizes, which may be more than is resident)";

/// Without those that are empty, or are only rounding.
std::vector<BreakdownLine> lines_worth_showing(std::vector<BreakdownLine> lines);

/// Whether a line is one that a cause names, or is a part of that.
bool is_under_a_cause(const HostReport& report, const std::string& line);

/// "malloc › In use › Held by Python objects".
std::string path_of(std::span<const BreakdownLine> lines, const BreakdownLine& line);

/// "__main__.ROWS · 400,000 entries".
std::string describe_holder(const HostHolder& holder);

/// What malloc_trim would do, and what the kernel may take back by itself.
std::vector<std::string> remarks_on(const HostReport& report);

}  // namespace unpin
