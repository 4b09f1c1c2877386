#pragma once

#include "analysis/peak/peak_report.h"

// What the text, the page and the viewer say of a peak.
namespace unpin {

/// "416.0 MiB on cpu", with the request if one failed.
std::string headline_of(const PeakReport& report);

/// "lowers the peak by 96.0 MiB (23%), to 320.0 MiB".
std::string effect_of(const PeakReport& report, const PeakFix& fix);
/// Why that is less than it frees; empty if it is not.
std::string why_less(const PeakReport& report, const PeakFix& fix);
std::string labels_of(const PeakFix& fix);

/// What stands in place of the fixes when there is none.
std::string nothing_needless(const PeakReport& report);

/// On other devices, and on what is left out.
std::vector<std::string> remarks_on(const PeakReport& report);

std::string name_of_band(const PeakReport& report, size_t band);
/// As 0xRRGGBB. They can be told apart by the colour-blind, on a light page and on a dark one.
uint32_t colour_of_band(const PeakReport& report, size_t band);

/// "23%".
std::string percentage(uint64_t part, uint64_t whole);

inline constexpr std::string_view kPeakAxis = "the run, by the bytes allocated so far";

}  // namespace unpin
