#include "report/text/peak_text.h"

#include <fmt/format.h>

#include "base/text.h"
#include "report/peak_wording.h"
#include "report/text/gpu_text.h"
#include "report/wording.h"

namespace unpin {
namespace {

/// The innermost frame, and the first few that are not a library's.
void write_stack(Page& page, const PeakReport& report) {
  constexpr size_t kMostOwnFrames = 4;
  size_t shown = 0;
  for (const NativeOrigin::Frame& frame : report.stack) {
    const bool is_first = &frame == &report.stack.front();
    if (!is_first && (!package_of_file(frame.file).empty() || ++shown > kMostOwnFrames)) continue;
    page.line(fmt::format("   {} {}  {}", is_first ? "in  " : "from",
                          without_locals(frame.function),
                          page.paint(kDim, page.location({frame.file, frame.line}))));
  }
}

template <typename Share>
void write_shares(Page& page, std::string_view title, const std::vector<Share>& shares,
                  uint64_t whole, size_t most) {
  if (shares.empty()) return;
  const auto small = std::ranges::find_if(shares.begin() + 1, shares.end(), [&](const Share& each) {
    return each.bytes < whole / 200;
  });
  const std::span shown = std::span(shares).first(std::min<size_t>(most, small - shares.begin()));
  size_t width = 0;
  for (const Share& share : shown) width = std::max(width, count_characters(share.name));
  page.line();
  page.line(page.paint(kBold, title));
  for (const Share& share : shown) {
    const std::string name =
        share.allocated_at ? padded(share.name, width + 2) +
                                 page.paint(kDim, "made at " + page.location(*share.allocated_at))
                           : share.name;
    page.line(fmt::format("{:>12}  {:>4}  {}", format_bytes(share.bytes),
                          percentage(share.bytes, whole), name));
  }
  uint64_t rest = 0;
  for (const Share& share : std::span(shares).subspan(shown.size())) rest += share.bytes;
  if (rest == 0) return;
  page.line(page.paint(kDim, fmt::format("{:>12}  {:>4}  {} more", format_bytes(rest),
                                         percentage(rest, whole), shares.size() - shown.size())));
}

void write_fix(Page& page, const PeakReport& report, size_t index) {
  const PeakFix& fix = report.fixes[index];
  page.line();
  page.line(fmt::format(
      "{} {}", page.paint(kGreen, fmt::format("Fix {} {}:", index + 1, effect_of(report, fix))),
      labels_of(fix)));
  page.paragraph(fix.fix.advice);
  if (const std::string less = why_less(report, fix); !less.empty()) page.paragraph(less);
  for (const Location& site : fix.fix.sites())
    page.line(page.paint(kDim, fmt::format("     at {}:{}", site.file, site.line)));
  if (fix.fix.patch) page.patch(*fix.fix.patch);
  if (!fix.rejection.empty()) page.paragraph("No patch: " + fix.rejection);
}

}  // namespace

void write_peak(Page& page, const PeakReport& report) {
  constexpr size_t kMostRoles = 6, kMostModules = 5, kMostHolders = 10;
  page.line(fmt::format("{}  {}", page.paint(kRed, report.is_failure ? "OUT OF MEMORY" : "PEAK"),
                        page.paint(kBold, headline_of(report))));
  write_stack(page, report);
  write_shares(page, "By role", report.roles, report.snapshot_bytes, kMostRoles);
  write_shares(page, "By module", report.modules, report.snapshot_bytes, kMostModules);
  write_shares(page, "By holder", report.holders, report.snapshot_bytes, kMostHolders);
  for (size_t index = 0; index < report.fixes.size(); ++index) write_fix(page, report, index);
  if (report.fixes.empty()) {
    page.line();
    for (const std::string& part : wrap(nothing_needless(report), 95)) page.line(part);
  }
  if (!report.no_savings.empty()) {
    page.line();
    page.line(page.paint(kBold, "Not needed at the peak, but another moment is about as high"));
  }
  for (const PeakFix& fix : report.no_savings)
    page.line(fmt::format("   {}: {}", labels_of(fix), why_less(report, fix)));
  if (!report.no_savings.empty())
    page.line(page.paint(kDim, "   With such a change made, --peak shows what is needless there."));
  if (report.fragmentation) write_fragmentation(page, *report.fragmentation);
  const std::vector<std::string> remarks = remarks_on(report);
  if (!remarks.empty()) page.line();
  for (const std::string& remark : remarks) page.line(page.paint(kDim, remark));
  page.warnings(report.warnings);
}

std::string to_text(const Snapshot& snapshot, const PeakReport& report, TextStyle style) {
  Page page(snapshot, style);
  page.heading();
  write_peak(page, report);
  page.warnings(snapshot.process.warnings);
  return page.take();
}

}  // namespace unpin
