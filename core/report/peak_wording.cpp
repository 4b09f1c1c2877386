#include "report/peak_wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/text.h"
#include "report/wording.h"

namespace unpin {

std::string percentage(uint64_t part, uint64_t whole) {
  const double share = 100 * static_cast<double>(part) / static_cast<double>(std::max(whole, part));
  return part == 0 ? "0%" : share < 1 ? "<1%" : fmt::format("{:.0f}%", share);
}

std::string headline_of(const PeakReport& report) {
  if (!report.is_failure) return fmt::format("{} on {}", format_bytes(report.bytes), report.device);
  return fmt::format("{} in use on {}{}", format_bytes(report.bytes - report.requested_bytes),
                     report.device,
                     report.requested_bytes == 0
                         ? ""
                         : ", and " + format_bytes(report.requested_bytes) + " more asked for");
}

std::string effect_of(const PeakReport& report, const PeakFix& fix) {
  if (report.is_failure) {
    return fmt::format("frees {}{}", format_bytes(fix.fix.frees_bytes),
                       report.requested_bytes == 0 ? ""
                       : fix.makes_room            ? ", which would have made room"
                                                   : ", which alone is too little");
  }
  const uint64_t fall = std::min(report.bytes, fix.lowers_peak_bytes);
  return fmt::format("lowers the peak by {} ({}), to {}", format_bytes(fall),
                     percentage(fall, report.bytes), format_bytes(report.bytes - fall));
}

std::string why_less(const PeakReport& report, const PeakFix& fix) {
  if (!fix.moves_peak || report.is_failure) return "";
  return fmt::format("It frees {}, but the peak is then {}.", format_bytes(fix.fix.frees_bytes),
                     fix.next_peak ? "at " + short_location(*fix.next_peak) : "elsewhere");
}

std::string labels_of(const PeakFix& fix) {
  return fmt::to_string(fmt::join(fix.fix.labels(), "  and  "));
}

std::string nothing_needless(const PeakReport& report) {
  return fmt::format(
      "Nothing needless was found: no change that unpin looks for {}. What is left is to hold less "
      "at "
      "once, as with a smaller batch, a narrower dtype or activation checkpoints.",
      report.is_failure ? "frees much here" : "lowers this peak by 1%");
}

std::vector<std::string> remarks_on(const PeakReport& report) {
  std::vector<std::string> remarks;
  remarks.reserve(report.other_devices.size());
  for (const auto& [device, bytes] : report.other_devices) {
    remarks.push_back(fmt::format("The peak on {0} is {1}; --peak --device {0} explains it.",
                                  device, format_bytes(bytes)));
  }
  if (!report.has_history) {
    remarks.emplace_back(
        "There is no timeline of this device, so stale gradients and unused graphs were not looked "
        "for.");
  }
  if (!report.file.empty())
    remarks.push_back(fmt::format("`unpin view {}` shows the timeline.", printable(report.file)));
  return remarks;
}

std::string name_of_band(const PeakReport& report, size_t band) {
  return band + 1 < report.bands ? report.holders[band].name : "all else";
}

uint32_t colour_of_band(const PeakReport& report, size_t band) {
  constexpr std::array<uint32_t, 7> kColours{0x0072B2, 0xE69F00, 0x009E73, 0xCC79A7,
                                             0x56B4E9, 0xD55E00, 0xC9BB2A};
  return band + 1 < report.bands ? kColours[band % kColours.size()] : 0x9AA3AF;
}

}  // namespace unpin
